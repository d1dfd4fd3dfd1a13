"""Holds each key to its limits on calls a minute and calls at once."""

import time
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Protocol

from grpc import StatusCode

from steerline.errors import SteerlineError
from steerline.v1.access_pb2 import ApiKey

# No one knows when a running call will end.
_CROWDED_SECONDS = 0.1
CROWDED = -1.0


class Meter(Protocol):
    async def enter(self, key: ApiKey, call_id: str) -> float:
        """Counts the call and returns 0; or `CROWDED`; or the seconds until the rate allows it."""

    async def leave(self, key: ApiKey, call_id: str) -> None: ...


@asynccontextmanager
async def within_limits(meter: Meter, key: ApiKey, call_id: str) -> AsyncIterator[None]:
    limits = key.limits
    wait = 0.0
    try:
        if limits.calls_per_minute or limits.concurrent_calls:
            wait = await meter.enter(key, call_id)
        if wait == CROWDED:
            raise _past(f"{limits.concurrent_calls} at once", _CROWDED_SECONDS)
        if wait:
            raise _past(f"{limits.calls_per_minute} a minute; retry in {wait:.3g} s", wait)
        yield
    finally:
        if limits.concurrent_calls and not wait:
            await meter.leave(key, call_id)


class LocalMeter:
    """Counts the calls of one gateway. `shared_limits` counts those of a cluster, alike."""

    def __init__(self) -> None:
        self._running: defaultdict[str, set[str]] = defaultdict(set)
        # The generic cell rate algorithm: when each key will have its whole allowance again.
        self._refilled: defaultdict[str, float] = defaultdict(float)

    async def enter(self, key: ApiKey, call_id: str) -> float:
        limits, running, now = key.limits, self._running[key.name], time.monotonic()
        if 0 < limits.concurrent_calls <= len(running):
            return CROWDED
        if limits.calls_per_minute:
            debt = max(self._refilled[key.name] - now, 0) + 60 / limits.calls_per_minute
            if debt > 60:
                return debt - 60
            self._refilled[key.name] = now + debt
        if limits.concurrent_calls:
            running.add(call_id)
        return 0

    async def leave(self, key: ApiKey, call_id: str) -> None:
        self._running[key.name].discard(call_id)


def _past(limit: str, seconds: float) -> SteerlineError:
    error = SteerlineError(
        StatusCode.RESOURCE_EXHAUSTED, f"this key's calls are limited to {limit}"
    )
    error.retry_seconds = seconds
    return error
