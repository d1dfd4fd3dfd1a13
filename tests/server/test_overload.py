"""Admission under more load than a model can serve. `benchmarks.cluster.overload` measures it."""

import asyncio

import grpc

from steerline import AsyncClient, SteerlineError
from steerline.v1.generation_pb2_grpc import GenerationServiceStub
from tests.server.evaluator import refused
from tests.server.gateway import ENDLESS, running, wait_until, wait_until_idle


def test_load_that_would_make_a_request_late_refuses_it_at_once(client):
    # Its two methods set it apart from other tests' requests, in what the gateway learns.
    slow = ENDLESS | {"methods": ["greedy", "no_repeat_ngram", "pause:seconds=0.2"]}
    sample = {"methods": ["greedy", "no_repeat_ngram", "pause:seconds=0.03"]}
    client.generate("Hi", min_tokens=64, max_tokens=64, **sample)
    with grpc.insecure_channel(client.address) as channel:
        start = GenerationServiceStub(channel).Generate.future
        crowd = [start(client.build_request("Hi", slow)) for _ in range(4)]
        wait_until(lambda: running(client) == 4)
        with refused("RESOURCE_EXHAUSTED", "its deadline leaves"):
            client.generate("Hi", timeout=4, **slow)
        assert client.generate("Hi", timeout=600, **slow | {"min_tokens": 1, "max_tokens": 1})
        for call in crowd:
            call.cancel()
    wait_until_idle(client)
    # With no load to blame, it gets its chance.
    with refused("DEADLINE_EXCEEDED", "timeout"):
        client.generate("Hi", timeout=0.3, **slow)
    wait_until_idle(client)


async def test_a_call_that_grpc_drops_for_its_backlog_says_resource_exhausted(tmp_path):
    # A gateway's backlog is a thousand calls. This server's is one.
    limits = "grpc.server.max_pending_requests", "grpc.server.max_pending_requests_hard_limit"
    server = grpc.aio.server(options=[(limit, 1) for limit in limits])
    server.add_insecure_port(address := f"unix:{tmp_path}/socket")
    await server.start()
    async with AsyncClient(address) as client:
        calls = (client.queries.suggest(item_id="1", variant="any") for _ in range(200))
        errors: list[SteerlineError] = await asyncio.gather(*calls, return_exceptions=True)
    await server.stop(None)
    assert {each.code.name for each in errors} - {"UNIMPLEMENTED"} == {"RESOURCE_EXHAUSTED"}
