"""Connects to SQLite or PostgreSQL, and runs transactions off the event loop."""

import asyncio
import json
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from grpc import StatusCode
from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError, IntegrityError, OperationalError

from steerline.errors import SteerlineError, invalid
from steerline_server.store.migrating import migrate

P = ParamSpec("P")
T = TypeVar("T")

_THREADS = 4
# Long enough for another process's largest import.
_SQLITE_WAIT_SECONDS = 120
_SQLITE_LOG_PAGES = 64_000
_POSTGRES_CONNECT_SECONDS = 5


class StoreUnavailable(SteerlineError):
    """The database cannot be reached, or cannot be written."""


class Store:
    """The database at `url`, or without one, a file in `home`. It opens on first use."""

    def __init__(self, url: str | None, home: Path) -> None:
        self._url = _parse(url) if url else URL.create("sqlite", database=f"{home}/steerline.db")
        self._is_sqlite = self._url.drivername == "sqlite"
        self._readers = ThreadPoolExecutor(_THREADS, "store-reader")
        # SQLite has one writer, and those that wait for it poll. A queue is quicker and fair.
        self._writers = ThreadPoolExecutor(1 if self._is_sqlite else _THREADS, "store-writer")
        self._engine: Engine | None = None
        self._glancing: dict[int, Connection] = {}
        self._opening = threading.Lock()

    async def read(
        self, work: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Calls `work` with a connection that sees one state of the database."""
        task = partial(self._transact, False, lambda db: work(db, *args, **kwargs))
        return await asyncio.wrap_future(self._readers.submit(task))

    async def glance(
        self, work: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """`read`, for work that finds a few rows by key and needs no one state of the database."""
        task = partial(self._glance, lambda db: work(db, *args, **kwargs))
        if self._is_sqlite and self._engine:
            # Under WAL a reader waits for no lock, and a thread would cost more than the work.
            return task()
        return await asyncio.wrap_future(self._readers.submit(task))

    async def write(
        self, work: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Returns once all that `work` wrote is stored. If it raises, nothing is."""
        task = partial(self._transact, True, lambda db: work(db, *args, **kwargs))
        try:
            return await asyncio.wrap_future(self._writers.submit(task))
        except IntegrityError:
            # Another process wrote between our check and our write. This time the check sees it.
            return await asyncio.wrap_future(self._writers.submit(task))

    async def open(self) -> None:
        await self.read(lambda _: None)

    async def close(self) -> None:
        for threads in (self._readers, self._writers):
            await asyncio.to_thread(threads.shutdown, cancel_futures=True)
        for db in self._glancing.values():
            db.close()
        if self._engine:
            self._engine.dispose()

    def _transact(self, writes: bool, work: Callable[[Connection], T]) -> T:
        with self._translated_errors(), self._connect().connect() as db:
            if self._is_sqlite:
                # A reader that turns writer fails at once if another has written meanwhile.
                db.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")
            elif not writes:
                db.execution_options(isolation_level="REPEATABLE READ")
            result = work(db)
            db.commit()
            return result

    def _glance(self, work: Callable[[Connection], T]) -> T:
        """Each thread keeps a connection, to save the round trips of a ping and a transaction."""
        thread = threading.get_ident()
        if kept := self._glancing.get(thread):
            try:
                return work(kept)
            except DBAPIError:
                # The database may have restarted since the last call.
                kept.invalidate()
                self._glancing.pop(thread).close()
        with self._translated_errors():
            db = self._glancing[thread] = self._connect().connect()
            if not self._is_sqlite:
                db.execution_options(isolation_level="AUTOCOMMIT")
            return work(db)

    @contextmanager
    def _translated_errors(self) -> Iterator[None]:
        try:
            yield
        except DBAPIError as error:
            if self._engine and not isinstance(error, OperationalError):
                raise
            raise self._unavailable(str(error.orig)) from None
        except OSError as error:
            raise self._unavailable(error.strerror or str(error)) from None

    def _connect(self) -> Engine:
        with self._opening:
            if not self._engine:
                engine = (_sqlite if self._is_sqlite else _postgres)(self._url)
                try:
                    migrate(engine)
                finally:
                    engine.dispose()
                self._engine = engine
            return self._engine

    def _unavailable(self, reason: str) -> SteerlineError:
        # The URL itself may hold a password.
        message = f"cannot use the database {self._url.database}: {reason.splitlines()[0]}"
        return StoreUnavailable(StatusCode.UNAVAILABLE, message)


def _parse(text: str) -> URL:
    try:
        url = make_url(text)
        if url.drivername in ("postgres", "postgresql", "postgresql+psycopg"):
            return url.set(drivername="postgresql+psycopg")
        if url.drivername == "sqlite" and url.database not in (None, "", ":memory:"):
            return url
    except (ArgumentError, ValueError):
        pass
    raise invalid("database: must be postgresql://USER@HOST/NAME or sqlite:///PATH")


def _create_engine(url: URL, **options: Any) -> Engine:
    serializer = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
    # Hidden parameters keep users' texts out of error logs.
    return create_engine(
        url, pool_size=2 * _THREADS, hide_parameters=True, json_serializer=serializer, **options
    )


def _postgres(url: URL) -> Engine:
    defaults = {
        "connect_timeout": str(_POSTGRES_CONNECT_SECONDS),
        "client_encoding": "utf8",
        # A server that vanishes without closing its connections would hold a call for hours.
        "keepalives_idle": "5",
        "keepalives_interval": "1",
        "tcp_user_timeout": "10000",
    }
    engine = _create_engine(url.set(query={**defaults, **url.query}), pool_pre_ping=True)

    @event.listens_for(engine, "connect")
    def prepare(connection: Any, _: object) -> None:
        # A process that hangs in a transaction would otherwise keep its job locked for ever.
        connection.execute("SET idle_in_transaction_session_timeout = '2min'")
        connection.commit()

    return engine


def _sqlite(url: URL) -> Engine:
    file = Path(str(url.database))
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Never opened if it is there: closing a file drops all of this process's locks on it.
    if not file.exists():
        file.touch(mode=0o600)
    # The driver's own transactions leave out reads and schema changes, so we begin them.
    arguments = {"timeout": _SQLITE_WAIT_SECONDS, "isolation_level": None}
    engine = _create_engine(url, connect_args=arguments)

    @event.listens_for(engine, "connect")
    def prepare(connection: Any, _: object) -> None:
        connection.execute("PRAGMA foreign_keys = ON")
        connection.execute("PRAGMA synchronous = FULL")
        # Events touch pages all over the file. In a longer log, many writes to a page become one.
        connection.execute(f"PRAGMA wal_autocheckpoint = {_SQLITE_LOG_PAGES}")

    return engine
