"""One gateway's meter and a cluster's count alike."""

import asyncio

import pytest

from steerline.v1.access_pb2 import ApiKey
from steerline_server.gateway.limits import CROWDED, LocalMeter, within_limits
from steerline_server.gateway.shared_limits import RedisMeter
from steerline_workers.cluster.broker import Broker
from tests.cluster.programs import Redis
from tests.server.evaluator import refused


@pytest.fixture(params=["local", "redis"])
async def meter(request):
    if request.param == "local":
        yield LocalMeter()
        return
    with Redis() as redis:
        yield (meter := RedisMeter(Broker(redis.url)))
        await meter.close()


async def test_a_crowd_gets_exactly_its_keys_places(meter):
    key = ApiKey(name="k", limits={"concurrent_calls": 150})
    waits = await asyncio.gather(*(meter.enter(key, str(call)) for call in range(200)))
    assert (waits.count(0), waits.count(CROWDED)) == (150, 50)
    await meter.leave(key, str(waits.index(0)))
    assert [await meter.enter(key, call) for call in "ab"] == [0, CROWDED]


async def test_a_minutes_calls_may_come_at_once_and_refusals_cost_nothing(meter):
    key = ApiKey(name="k", limits={"calls_per_minute": 2, "concurrent_calls": 1})
    assert [await meter.enter(key, call) for call in "abc"] == [0, CROWDED, CROWDED]
    await meter.leave(key, "a")
    async with within_limits(meter, key, "d"):
        pass
    first, second = [await meter.enter(key, call) for call in "ef"]
    assert 0 < second <= first <= 30


async def test_the_allowance_is_back_when_the_refusal_said(meter):
    key = ApiKey(name="k", limits={"calls_per_minute": 120})
    calls = 0
    while not (wait := await meter.enter(key, "call")):
        calls += 1
    await asyncio.sleep(wait + 0.01)
    assert (calls >= 120, wait <= 0.5, await meter.enter(key, "call")) == (True, True, 0)


async def test_without_redis_only_keys_with_limits_are_refused():
    with Redis() as redis:
        meter = RedisMeter(Broker(redis.url))
    async with within_limits(meter, ApiKey(name="free"), "call"):
        pass
    with refused("UNAVAILABLE", "limits cannot be checked"):
        async with within_limits(meter, ApiKey(name="k", limits={"concurrent_calls": 1}), "call"):
            pass
    await meter.close()
