"""Keeps messages in a temporary file, so that memory holds one at a time."""

from collections.abc import Iterator
from tempfile import TemporaryFile
from typing import Generic, Self

from steerline.requests import M
from steerline_workers.hosts.wire import frame, read_body


class Spool(Generic[M]):
    """Written to its end, and then read any number of times, by one reader at a time."""

    def __init__(self, message_type: type[M]) -> None:
        self.size = 0
        self._type = message_type
        self._file = TemporaryFile()  # noqa: SIM115

    def add(self, message: M) -> None:
        self.size += self._file.write(frame(message))

    def __iter__(self) -> Iterator[M]:
        self._file.seek(0)
        while self._file.tell() < self.size:
            yield self._type.FromString(read_body(self._file))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()
