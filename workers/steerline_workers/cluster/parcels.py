"""Moves bytes of any size. Redis drops a subscriber whose unread mail passes 32 MB."""

import asyncio
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from redis import RedisError

from steerline.v1.cluster_pb2 import Parcel
from steerline_workers.cluster.broker import PREFIX, TIMEOUT_SECONDS
from steerline_workers.cluster.link import Link

_INLINE_BYTES = 32 << 10
_PIECE_BYTES = 1 << 20
# Only a parcel whose sender and receiver both died lasts this long.
_KEPT_SECONDS = 3600


async def pack(link: Link, data: bytes) -> Parcel:
    if len(data) <= _INLINE_BYTES:
        return Parcel(data=data)
    key, starts = f"{PREFIX}parcel:{uuid.uuid4().hex}", range(0, len(data), _PIECE_BYTES)
    for start in starts:
        async with _turn(link) as redis:
            pipeline = redis.pipeline().rpush(key, data[start : start + _PIECE_BYTES])
            await pipeline.expire(key, _KEPT_SECONDS).execute()
    return Parcel(key=key, piece_count=len(starts))


async def unpack(link: Link, parcel: Parcel) -> bytes:
    """Can be done once."""
    if not parcel.key:
        return parcel.data
    pieces = []
    for _ in range(parcel.piece_count):
        async with _turn(link) as redis:
            pieces.append(await redis.lpop(parcel.key))
    if None in pieces:
        raise link.broker.unavailable("it has dropped a task's data")
    return b"".join(pieces)


def discard(link: Link, parcel: Parcel) -> None:
    if parcel.key:
        link.tell(("UNLINK", parcel.key))


@asynccontextmanager
async def _turn(link: Link) -> AsyncIterator[Any]:
    try:
        async with link.transfers, asyncio.timeout(TIMEOUT_SECONDS):
            yield link.redis
    except (RedisError, OSError) as error:
        raise link.broker.unavailable(error) from None
