"""Waits out the faults that say nothing of a job's own work."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from grpc import StatusCode

from steerline.errors import SteerlineError
from steerline_workers.hosts.base import CRASHED_TWICE

T = TypeVar("T")

# Five minutes in all, in which an engine or a worker can restart, or a queue can empty.
RETRY_SECONDS = (0.5, 1, 2, 4, *[5] * 60)
_PASSING = (StatusCode.UNAVAILABLE, StatusCode.RESOURCE_EXHAUSTED, StatusCode.CANCELLED)


def is_passing(error: SteerlineError) -> bool:
    return error.code in _PASSING and error.message != CRASHED_TWICE


async def patiently(work: Callable[[], Awaitable[T]]) -> T:
    for seconds in RETRY_SECONDS:
        try:
            return await work()
        except SteerlineError as error:
            if not is_passing(error):
                raise
        await asyncio.sleep(seconds)
    return await work()
