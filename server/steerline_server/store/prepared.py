"""A query that every page view runs, compiled once and given straight to the driver.

SQLAlchemy's work for each execution takes longer than a lookup by key does.
"""

from collections import namedtuple
from functools import lru_cache, partial
from typing import Any, cast

from sqlalchemy import Connection, Select
from sqlalchemy.exc import DBAPIError

from steerline_server.store.lookup import Record


class Prepared:
    """No column or parameter may need its type to convert."""

    def __init__(self, query: Select[*tuple[Any, ...]]) -> None:
        self._compile = lru_cache(4)(partial(query.compile, None))
        self._row: Any = namedtuple("Row", query.selected_columns.keys())  # type: ignore[misc]

    def rows(self, db: Connection, **given: object) -> list[Record]:
        compiled = self._compile(db.dialect)
        named = compiled.construct_params(given) or {}
        values = [named[name] for name in compiled.positiontup] if compiled.positiontup else named
        driver, failure = cast(Any, db.connection.driver_connection), db.dialect.loaded_dbapi.Error
        try:
            return list(map(self._row._make, driver.execute(compiled.string, values).fetchall()))
        except failure as error:
            raise DBAPIError.instance(compiled.string, None, error, failure) from None
