"""Finding, locking and paging, in the same way for every table."""

import re
from collections.abc import Sequence
from importlib import import_module
from typing import Any, NamedTuple

from grpc import StatusCode
from sqlalchemy import ColumnElement, Connection, Row, Table, select

from steerline.errors import SteerlineError
from steerline.wording import shown, unknown

Record = Row[*tuple[Any, ...]]

_MOST_SUGGESTIONS = 1000


class Page(NamedTuple):
    size: int
    start: int | None
    """The key of its first row, or None for the first page."""


def find(db: Connection, table: Table, name: str) -> Record | None:
    # No name has a NUL, and PostgreSQL would refuse to look for one.
    return None if "\0" in name else db.execute(select(table).where(table.c.name == name)).first()


def require(db: Connection, table: Table, name: str) -> Record:
    if row := find(db, table, name):
        return row
    newest = db.scalars(select(table.c.name).order_by(table.c.id.desc()).limit(_MOST_SUGGESTIONS))
    raise SteerlineError(StatusCode.NOT_FOUND, unknown(noun(table), name, newest.all()))


def lock(db: Connection, table: Table, name: str) -> Record:
    """The named row. Its other writers wait until this transaction ends."""
    locking = select(table).filter_by(id=require(db, table, name).id)
    # It may have been deleted, and even made again, while we waited.
    return db.execute(locking.with_for_update(key_share=True)).first() or lock(db, table, name)


def newest_first(
    db: Connection, table: Table, page: Page, *where: ColumnElement[bool]
) -> tuple[Sequence[Record], int | None]:
    """A page of rows, and where the next one starts."""
    query = select(table).where(*where).order_by(table.c.id.desc()).limit(page.size + 1)
    rows = db.execute(query if page.start is None else query.where(table.c.id <= page.start)).all()
    return rows[: page.size], rows[-1].id if len(rows) > page.size else None


def among(column: ColumnElement[int], positions: Sequence[int]) -> ColumnElement[bool]:
    if isinstance(positions, range):
        return column.between(positions.start, positions.stop - 1)
    return column.in_(positions)


def insert_or(db: Connection, table: Table) -> Any:
    """An insert that has the methods `on_conflict_do_nothing` and `on_conflict_do_update`."""
    return import_module(f"sqlalchemy.dialects.{db.dialect.name}").insert(table)


def taken(table: Table, name: str) -> SteerlineError:
    message = f"another {noun(table)} is named {shown(name)}; use a new name, or delete that one"
    return SteerlineError(StatusCode.ALREADY_EXISTS, message)


def noun(table: Table) -> str:
    return re.sub("ies$", "y", table.name).removesuffix("s").replace("_", " ")
