"""Counts each key's calls in Redis, for all the gateways of a cluster."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from grpc import StatusCode
from redis import RedisError

from steerline.errors import SteerlineError
from steerline.v1.access_pb2 import ApiKey
from steerline_server.gateway.limits import CROWDED
from steerline_workers.cluster.broker import PREFIX, TIMEOUT_SECONDS, Broker

# How long the calls of a gateway that died are still counted.
LEASE_SECONDS = 5
_CONNECTIONS = 32

# Redis's clock, since the gateways' may differ.
_NOW = "local time = redis.call('TIME'); local now = time[1] + time[2] / 1e6"
_ENTER = f"""
{_NOW}
local running, refilled = KEYS[1], KEYS[2]
local call, per_minute, at_once = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
if at_once > 0 then
  redis.call('ZREMRANGEBYSCORE', running, '-inf', now)
  if redis.call('ZCARD', running) >= at_once then return '{CROWDED}' end
end
if per_minute > 0 then
  local debt = math.max((redis.call('GET', refilled) or 0) - now, 0) + 60 / per_minute
  if debt > 60 then return tostring(debt - 60) end
  redis.call('SET', refilled, string.format('%.6f', now + debt), 'EX', 61)
end
if at_once > 0 then
  redis.call('ZADD', running, now + {LEASE_SECONDS}, call)
  redis.call('EXPIRE', running, {LEASE_SECONDS})
end
return '0'
"""
_RENEW = f"""
{_NOW}
for index, running in ipairs(KEYS) do
  redis.call('ZADD', running, 'XX', now + {LEASE_SECONDS}, ARGV[index])
  redis.call('EXPIRE', running, {LEASE_SECONDS})
end
"""


class RedisMeter:
    """A `Meter`. While Redis is down, a key that has limits is refused."""

    def __init__(self, broker: Broker) -> None:
        self._redis = redis = broker.client(timeout=None)
        self._enter = redis.register_script(_ENTER)
        self._renew = redis.register_script(_RENEW)
        self._held: dict[str, str] = {}
        # The client's own pool fails a command that finds it full.
        self._turns = asyncio.Semaphore(_CONNECTIONS)
        self._renewal = asyncio.create_task(self._keep_leases())

    async def enter(self, key: ApiKey, call_id: str) -> float:
        names = _running(key), f"{PREFIX}limits:{key.name}:refilled"
        values = call_id, key.limits.calls_per_minute, key.limits.concurrent_calls
        try:
            async with self._turn():
                wait = float(await self._enter(names, values))
        except (RedisError, TimeoutError):
            message = "this key's limits cannot be checked while Redis is away"
            raise SteerlineError(StatusCode.UNAVAILABLE, message) from None
        if key.limits.concurrent_calls and not wait:
            self._held[call_id] = _running(key)
        return wait

    async def leave(self, key: ApiKey, call_id: str) -> None:
        self._held.pop(call_id, None)
        with contextlib.suppress(RedisError, TimeoutError):
            async with self._turn():
                await self._redis.zrem(_running(key), call_id)

    async def close(self) -> None:
        self._renewal.cancel()
        await self._redis.aclose()

    async def _keep_leases(self) -> None:
        while True:
            await asyncio.sleep(LEASE_SECONDS / 5)
            if self._held:
                with contextlib.suppress(RedisError, TimeoutError):
                    async with self._turn():
                        await self._renew(list(self._held.values()), list(self._held))

    @contextlib.asynccontextmanager
    async def _turn(self) -> AsyncIterator[None]:
        async with asyncio.timeout(TIMEOUT_SECONDS), self._turns:
            yield


def _running(key: ApiKey) -> str:
    return f"{PREFIX}limits:{key.name}:running"
