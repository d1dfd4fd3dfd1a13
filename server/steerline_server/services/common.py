"""Names, pages, digests and uploads, in the same way for every call."""

import hashlib
import re
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from typing import Any, Generic, Protocol, TypeVar

from google.protobuf.message import Message
from grpc import StatusCode

from steerline.errors import SteerlineError, invalid
from steerline.uploads import MAX_ROWS
from steerline.wording import shown
from steerline_server.gateway.validation import check_message
from steerline_server.store.lookup import Page

MAX_STORED_BYTES = 512 << 20

_DEFAULT_PAGE, _LARGEST_PAGE = 100, 1000
_NAME = re.compile(r"[^\W_][\w.-]*")

Row = TypeVar("Row", bound=Message)


class _Paged(Protocol):
    page_size: int
    page_token: str


def check_name(field: str, name: str) -> None:
    if not _NAME.fullmatch(name):
        rule = "must be letters, digits and _.- and start with a letter or digit"
        raise invalid(f"{field}: {rule}; got {shown(name)}")


def page_of(request: _Paged) -> Page:
    token = request.page_token
    if token and not re.fullmatch(r"at-[0-9]{1,9}", token):
        raise invalid(f"page_token: must come from the last page; got {shown(token)}")
    size = min(request.page_size or _DEFAULT_PAGE, _LARGEST_PAGE)
    return Page(size, int(token.removeprefix("at-")) if token else None)


def token_for(start: int | None) -> str:
    return "" if start is None else f"at-{start}"


def digest_of(label: str, messages: Iterable[Message]) -> bytes:
    digest = hashlib.sha256(label.encode())
    for message in messages:
        body = message.SerializeToString(deterministic=True)
        digest.update(b" %d %s" % (len(body), body))
    return digest.digest()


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
        request = await self.first()
        while True:
            if rows := getattr(request, self._field):
                yield rows
            if request.finished:
                break
            request = await self._next()
            for field, _ in request.ListFields():
                if field.name not in (self._field, "finished"):
                    raise invalid(f"{field.name}: belongs in the first message only")
        if not self._count:
            raise invalid(f"{self._field}: there are none")

    async def whole(self) -> list[Row]:
        rows: list[Row] = []
        size = 0
        async for chunk in self.chunks():
            rows += chunk
            if (size := size + sum(row.ByteSize() for row in chunk)) > MAX_STORED_BYTES:
                raise invalid(f"{self._field}: an upload may have {MAX_STORED_BYTES >> 20} MiB")
        return rows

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
