"""Bounds the generation requests that all jobs together have in flight."""

import asyncio

from steerline_server.generators import Generator

# A live request starts at once either way, but each row in its batch slows its every token.
_SHARE_BESIDE_LIVE_TRAFFIC = 0.25


class Allowance:
    """Entered for each request, in order of arrival."""

    def __init__(self, requests: int, generator: Generator | None) -> None:
        self.requests = requests
        self._generator = generator
        self._running = 0
        self._door = asyncio.Lock()
        self._freed = asyncio.Event()

    async def __aenter__(self) -> None:
        async with self._door:
            while self._running >= self._limit():
                self._freed.clear()
                await self._freed.wait()
            self._running += 1

    async def __aexit__(self, *_: object) -> None:
        self._running -= 1
        self._freed.set()

    def _limit(self) -> float:
        is_shared = self._generator and self._generator.has_live_traffic()
        return self.requests * (_SHARE_BESIDE_LIVE_TRAFFIC if is_shared else 1)
