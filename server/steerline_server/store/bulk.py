"""Finds and writes thousands of rows at once."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import islice, repeat
from typing import Any, Literal

from sqlalchemy import ARRAY, ColumnElement, Connection, Table, Text, any_, func, literal, select

from steerline_server.store.lookup import insert_or

_ROWS_IN_A_STATEMENT = 2000


def is_one_of(
    db: Connection, column: ColumnElement[str], keys: Collection[str]
) -> ColumnElement[bool]:
    """With one parameter for all of the keys, so that the statement is compiled once."""
    if db.dialect.name == "sqlite":
        listed = func.json_each(json.dumps(list(keys), ensure_ascii=False)).table_valued("value")
        return column.in_(select(listed.c.value))
    return column == any_(literal(list(keys), ARRAY(Text)))


def insert_all(db: Connection, table: Table, rows: Iterable[Mapping[str, Any]]) -> None:
    """Inserts rows that all have the same keys, without holding them all in memory."""
    waiting = iter(rows)
    while batch := list(islice(waiting, _ROWS_IN_A_STATEMENT)):
        columns = {name: [row[name] for row in batch] for name in batch[0]}
        _execute(db, insert_or(db, table).inline(), columns)


def write_rows(
    db: Connection,
    table: Table,
    rows: Sequence[tuple[Any, ...]],
    if_present: Literal["fail", "replace", "add"] = "fail",
) -> None:
    """Each row has every column, in the table's order."""
    if not rows:
        return
    statement = insert_or(db, table)
    if if_present != "fail":
        given = statement.excluded
        values = {
            column.name: column + given[column.name] if if_present == "add" else given[column.name]
            for column in table.c
            if not column.primary_key
        }
        statement = statement.on_conflict_do_update(index_elements=table.primary_key, set_=values)
    # In the order of their keys, which is the order of the pages that they go to.
    columns = zip(*sorted(rows), strict=True)
    _execute(db, statement, dict(zip(table.c.keys(), columns, strict=True)))


def _execute(db: Connection, statement: Any, columns: Mapping[str, Sequence[Any]]) -> None:
    if not db.dialect.positional:
        rows = zip(*columns.values(), strict=True)
        db.execute(statement, [dict(zip(columns, row, strict=True)) for row in rows])
        return
    # A column at a time, since SQLAlchemy's work on each row takes longer than SQLite's insert.
    compiled = statement.compile(db, column_keys=list(columns))
    bound = (_bound(db, statement.table.c[key], columns.get(key)) for key in compiled.positiontup)
    db.exec_driver_sql(compiled.string, list(zip(*bound, strict=False)))


def _bound(db: Connection, column: Any, values: Sequence[Any] | None) -> Iterable[Any]:
    """As the driver takes them. Without values, the column's default for every row."""
    if values is None:
        default = column.default.arg(None) if column.default.is_callable else column.default.arg
        return repeat(*_bound(db, column, [default]))
    convert = column.type.dialect_impl(db.dialect).bind_processor(db.dialect)
    return map(convert, values) if convert else values
