"""Takes in a table that a client sends in several messages."""

from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager
from typing import Any, Generic, TypeVar

from google.protobuf.message import Message
from grpc import StatusCode

from steerline.errors import SteerlineError, invalid
from steerline.uploads import MAX_ROWS
from steerline_server.gateway.validation import check_message
from steerline_server.spool import Spool

MAX_STORED_BYTES = 512 << 20

Row = TypeVar("Row", bound=Message)


class _Rows(Generic[Row]):
    def __init__(self, messages: Iterable[Message], field: str) -> None:
        self._messages = messages
        self._field = field

    def __iter__(self) -> Iterator[Row]:
        for message in self._messages:
            yield from getattr(message, self._field)


class Upload(Generic[Row]):
    """A table that arrives in several messages, whose rows are in the field `field`.

    A bad row ends it, unless `on_bad_row` is given to hear of each one that is left out.
    """

    def __init__(
        self,
        requests: AsyncIterator[Any],
        field: str,
        max_rows: int = MAX_ROWS,
        on_bad_row: Callable[[Row, str], None] | None = None,
    ) -> None:
        self._on_bad_row = on_bad_row
        self._requests = requests
        self._field = field
        self._max_rows = max_rows
        self._first: Any = None
        self._count = 0

    async def first(self) -> Any:
        """The message that says what the table is for."""
        self._first = self._first or await self._next()
        return self._first

    async def chunks(self) -> AsyncIterator[Sequence[Row]]:
        async for request in self._messages():
            if rows := getattr(request, self._field):
                yield rows

    @asynccontextmanager
    async def whole(
        self, prepare: Callable[[Sequence[Row]], None] = lambda rows: None
    ) -> AsyncIterator[Iterable[Row]]:
        """All the rows, kept on disk. `prepare` may check or change them as they arrive."""
        with Spool(type(await self.first())) as spool:
            async for request in self._messages():
                prepare(getattr(request, self._field))
                spool.add(request)
                if spool.size > MAX_STORED_BYTES:
                    raise invalid(f"{self._field}: an upload may have {MAX_STORED_BYTES >> 20} MiB")
            yield _Rows(spool, self._field)

    async def _messages(self) -> AsyncIterator[Any]:
        yield (request := await self.first())
        while not request.finished:
            request = await self._next()
            for field, _ in request.ListFields():
                if field.name not in (self._field, "finished"):
                    raise invalid(f"{field.name}: belongs in the first message only")
            yield request
        if not self._count:
            raise invalid(f"{self._field}: there are none")

    async def _next(self) -> Any:
        if (request := await anext(self._requests, None)) is None:
            raise SteerlineError(StatusCode.ABORTED, "the upload ended before `finished` was set")
        rows = getattr(request, self._field)
        for number, row in enumerate(rows, self._count + 1):
            row.line = row.line or number
        self._count += len(rows)
        if self._count > self._max_rows:
            raise invalid(f"{self._field}: a table may have {self._max_rows} rows")
        try:
            check_message(request)
        except SteerlineError:
            for at in reversed([at for at, row in enumerate(rows) if not self._passes(row)]):
                del rows[at]
            check_message(request)
        return request

    def _passes(self, row: Any) -> bool:
        try:
            check_message(row)
        except SteerlineError as error:
            if not self._on_bad_row:
                raise invalid(f"line {row.line}: {error.message}") from None
            self._on_bad_row(row, error.message)
            return False
        return True
