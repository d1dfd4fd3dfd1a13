"""Admission under more load than a model can serve. `benchmarks.cluster.overload` measures it."""

import grpc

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
