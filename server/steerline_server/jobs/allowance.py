"""Bounds the work that jobs have in flight."""

import asyncio
import math
import time
from collections.abc import Callable

_LIVE_TRAFFIC_SECONDS = 10
# A live request starts at once either way, but each row in its batch slows its every token.
_SHARE_BESIDE_LIVE_TRAFFIC = 0.25


class LiveTraffic:
    """Whether an engine has served a live request just now."""

    def __init__(self) -> None:
        self._last = -math.inf

    def note(self) -> None:
        self._last = time.monotonic()

    def share_for_jobs(self) -> float:
        is_recent = time.monotonic() - self._last < _LIVE_TRAFFIC_SECONDS
        return _SHARE_BESIDE_LIVE_TRAFFIC if is_recent else 1


class Allowance:
    """Entered for each piece of work, in order of arrival. Its limit may change, above 0."""

    def __init__(self, limit: Callable[[], float]) -> None:
        self.limit = limit
        self._running = 0
        self._door = asyncio.Lock()
        self._freed = asyncio.Event()

    async def enter(self) -> None:
        async with self._door:
            while self._running >= self.limit():
                self._freed.clear()
                await self._freed.wait()
            self._running += 1

    def leave(self) -> None:
        self._running -= 1
        self._freed.set()

    async def __aenter__(self) -> None:
        await self.enter()

    async def __aexit__(self, *_: object) -> None:
        self.leave()
