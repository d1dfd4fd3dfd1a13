"""Writes a file into the store as it arrives, and reads one back."""

import hashlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from steerline_server.store import blobs
from steerline_server.store.blobs import PIECE_BYTES
from steerline_server.store.database import Store, StoreUnavailable
from steerline_workers.hosts.supply import Source


def source_in(store: Store) -> Source:
    return lambda digest, offset: store.read(blobs.part, digest, offset)


class Draft:
    def __init__(self, store: Store, blob_id: int) -> None:
        self.id, self.size = blob_id, 0
        self._store = store
        self._hash = hashlib.sha256()
        self._waiting = bytearray()

    @property
    def digest(self) -> str:
        return self._hash.hexdigest()

    async def add(self, data: bytes) -> None:
        self._waiting += data
        while len(self._waiting) >= PIECE_BYTES:
            await self._write_piece()

    async def complete(self) -> None:
        if self._waiting:
            await self._write_piece()
        await self._store.write(blobs.complete, self.id, self.digest, self.size)

    async def _write_piece(self) -> None:
        piece = bytes(self._waiting[:PIECE_BYTES])
        del self._waiting[:PIECE_BYTES]
        await self._store.write(blobs.add_piece, self.id, self.size, piece)
        self._hash.update(piece)
        self.size += len(piece)


@asynccontextmanager
async def drafting(store: Store) -> AsyncIterator[Draft]:
    """The file goes again at the end, unless a row has taken it by then."""
    draft = Draft(store, await store.write(blobs.begin))
    try:
        yield draft
    finally:
        with suppress(StoreUnavailable):
            await store.write(blobs.drop_unless_kept, draft.id)
