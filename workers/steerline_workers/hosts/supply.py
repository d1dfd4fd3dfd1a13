"""Brings controllers' files from the store to a process that has found one missing."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable

from grpc import StatusCode

from steerline.errors import SteerlineError, unable
from steerline.v1.engine_pb2 import FilePart
from steerline_evaluators.controllers.shelf import Missing, Shelf

Source = Callable[[str, int], Awaitable[FilePart]]
"""From a digest and an offset, which is 0 or where a part ended, to the part that starts there."""


async def no_source(digest: str, offset: int) -> FilePart:
    raise unable("this process has no store from which to fetch a controller")


async def parts_of(source: Source, digest: str, offset: int = 0) -> AsyncIterator[FilePart]:
    while True:
        yield (part := await source(digest, offset))
        if part.last:
            return
        offset += len(part.data)


def shelve(shelf: Shelf, part: FilePart) -> None:
    """Raises `Missing` if the last part does not complete its file."""
    try:
        shelf.add_part(part.digest, part.offset, part.data, last=part.last)
    except OSError as error:
        raise unable(f"controller_cache: cannot be written: {error.strerror}") from None
    shelf.require([part.digest] if part.last else [])


class Supplier:
    """One caller carries a file while the others wait. If it leaves, the next goes on."""

    def __init__(self, source: Source, put: Callable[[FilePart], Awaitable[None]]) -> None:
        self.deliveries = 0
        self._source, self._put = source, put
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._delivered: dict[str, int] = {}
        self._offsets: dict[str, int] = {}

    async def supply(self, digests: Iterable[str], mark: int) -> None:
        """`mark` is what `deliveries` was before the files were looked for."""
        for digest in digests:
            async with self._turns[digest]:
                if self._delivered.get(digest, 0) <= mark:
                    await self._deliver(digest)
                    self.deliveries += 1
                    self._delivered[digest] = self.deliveries

    async def _deliver(self, digest: str) -> None:
        # An engine that has restarted meanwhile lacks the earlier parts.
        for start in (self._offsets.get(digest, 0), 0):
            try:
                async for part in parts_of(self._source, digest, start):
                    await self._put(part)
                    self._offsets[digest] = 0 if part.last else part.offset + len(part.data)
                return
            except Missing:
                self._offsets[digest] = 0
        raise SteerlineError(StatusCode.DATA_LOSS, "a controller's file is damaged in the store")
