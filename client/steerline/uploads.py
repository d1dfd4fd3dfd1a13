"""Sends a table's rows in messages of a size that the gateway takes."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from google.protobuf.message import Message

from steerline.errors import SteerlineError, invalid

MAX_ROW_BYTES = 900_000
MAX_ROWS = 1_000_000
MAX_COUNT_ROWS = 5_000_000
"""Of users' counts."""
MAX_LOG_ROWS = 50_000_000
"""Of items, clicks or events, which nothing holds whole."""

_MESSAGE_ROWS = 1000


@contextmanager
def upload(first: Message, field: str, rows: Iterable[Message]) -> Iterator[Iterator[Message]]:
    """Gives the messages to send. An error in reading the rows is raised in place of the call's."""
    failures: list[Exception] = []

    def messages() -> Iterator[Message]:
        try:
            yield from _messages(first, field, rows)
        except Exception as error:
            # gRPC would log it and raise another. Without `finished`, the gateway keeps nothing.
            failures.append(error)

    try:
        yield messages()
    except SteerlineError:
        if not failures:
            raise
    if failures:
        raise failures[0]


def _messages(first: Any, field: str, rows: Iterable[Any]) -> Iterator[Message]:
    message, size = first, 0
    for number, row in enumerate(rows, 1):
        if (row_size := row.ByteSize()) > MAX_ROW_BYTES:
            line = row.line or number
            raise invalid(f"line {line}: a row may have {MAX_ROW_BYTES} bytes; got {row_size}")
        if size + row_size > MAX_ROW_BYTES or len(getattr(message, field)) == _MESSAGE_ROWS:
            yield message
            message, size = type(first)(), 0
        getattr(message, field).append(row)
        size += row_size
    message.finished = True
    yield message
