"""Finds and writes thousands of rows at once, of plain numbers, texts and bytes."""

import json
from collections.abc import Collection, Sequence
from typing import Any, Literal

from sqlalchemy import ARRAY, ColumnElement, Connection, Table, Text, any_, func, literal, select

from steerline_server.store.lookup import insert_or


def is_one_of(
    db: Connection, column: ColumnElement[str], keys: Collection[str]
) -> ColumnElement[bool]:
    """With one parameter for all of the keys, so that the statement is compiled once."""
    if db.dialect.name == "sqlite":
        listed = func.json_each(json.dumps(list(keys), ensure_ascii=False)).table_valued("value")
        return column.in_(select(listed.c.value))
    return column == any_(literal(list(keys), ARRAY(Text)))


def write_rows(
    db: Connection,
    table: Table,
    rows: Sequence[tuple[Any, ...]],
    if_present: Literal["fail", "replace", "add"] = "fail",
) -> None:
    """Each row has every column, in the table's order. No column may need its type to convert."""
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
    rows = sorted(rows)
    if db.dialect.positional:
        # SQLAlchemy's work on each row's parameters would take as long as SQLite's insert.
        db.exec_driver_sql(str(statement.compile(db)), rows)
    else:
        names = table.c.keys()
        db.execute(statement, [dict(zip(names, row, strict=True)) for row in rows])
