"""What every host must do, seen through a gateway. The texts are those of the embedded one.

`test_pools` runs it on Celery workers and `test_triton` on Triton, with programs that they share.
"""

import asyncio

import pytest

from steerline import AsyncClient, Client
from tests.server.evaluator import refused
from tests.server.gateway import ENDLESS, running, wait_until, wait_until_idle

FAMILIES = "gpt2", "t5", "zh"
REQUESTS = [
    {"methods": ["greedy"]},
    {"methods": ["sample:top_p=0.9", "repetition_penalty"], "n": 3},
    {"methods": ["beam"], "n": 2, "priority": "batch"},
    {"methods": ["contrastive"]},
    {"methods": ["sample", "pause:seconds=0"]},
]


@pytest.fixture
def client(gateway):
    with Client(gateway.address) as client:
        yield client


def texts(reply):
    return [output.text for output in reply.outputs]


class Contract:
    """Takes its module's `client`, whose host serves FAMILIES and the plug-in `pause`."""

    @pytest.mark.parametrize("family", FAMILIES)
    def test_every_host_writes_the_same_texts_whole_and_in_pieces(
        self, client, gateway, tiny_models, family
    ):
        for each in REQUESTS:
            request = {"model": tiny_models[family], "seed": 5, "max_tokens": 12, **each}
            with Client(gateway.address) as embedded:
                expected = texts(embedded.generate("天气 is 😀", **request))
            assert texts(client.generate("天气 is 😀", **request)) == expected
            updates = list(client.stream("天气 is 😀", **request))
            joined = [""] * len(expected)
            for piece in (piece for update in updates for piece in update.pieces):
                joined[piece.index] += piece.text
            assert joined == texts(updates[-1].result) == expected
            assert not any(update.HasField("result") for update in updates[:-1])

    async def test_requests_share_a_batch_and_cancelling_them_frees_it(self, client):
        async with AsyncClient(client.address) as crowd:
            calls = [asyncio.create_task(crowd.generate("Hi", **ENDLESS)) for _ in range(3)]
            await asyncio.to_thread(wait_until, lambda: running(client) == 3)
            for call in calls:
                call.cancel()
            await asyncio.to_thread(wait_until_idle, client)

    def test_a_passed_deadline_frees_the_rows(self, client):
        with refused("DEADLINE_EXCEEDED", "timeout"):
            client.generate("Hi", timeout=0.7, **ENDLESS)
        wait_until_idle(client)

    def test_the_engines_refusal_reaches_the_caller(self, client):
        with refused("INVALID_ARGUMENT", "max_tokens: must be at most"):
            client.generate("Hi", max_tokens=8000)
        with refused("INVALID_ARGUMENT", "prompt: must be at most"):
            client.generate("Hi there " * 20_000)
        with refused("INVALID_ARGUMENT", "pause.seconds"):
            client.generate("Hi", methods=["pause:seconds=2"])

    def test_models_methods_and_workers_are_listed(self, client, tiny_models):
        assert client.list_models()[0].name == client.generate("Hi", max_tokens=1).model
        assert client.list_models()[0].name == tiny_models["gpt2"]
        assert {"beam", "pause"} <= {method.traits.name for method in client.list_methods()}
        (worker,) = (each for each in client.list_workers().workers if "pause" in each.methods)
        assert worker.models[0].name == tiny_models["gpt2"]


class TestEmbedded(Contract):
    pass
