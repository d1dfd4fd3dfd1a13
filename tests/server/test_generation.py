import asyncio
import subprocess
import sys

import grpc
import pytest
from google.protobuf.descriptor_pool import DescriptorPool
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from steerline import AsyncClient, SteerlineError
from tests.server.gateway import ENDLESS, running, wait_until, wait_until_idle


def texts(reply):
    return [output.text for output in reply.outputs]


def test_the_gateway_fills_in_the_model_a_seed_and_an_id(client):
    first, second = (client.generate("Hi", max_tokens=8) for _ in range(2))
    assert first.model == client.list_models()[0].name
    assert first.request_id != second.request_id
    assert first.seed != second.seed
    assert max(first.seed, second.seed) < 2**31
    assert texts(client.generate("Hi", max_tokens=8, seed=first.seed)) == texts(first)


@pytest.mark.parametrize("seed", [0, 2**64 - 1])
def test_any_seed_is_kept_even_where_nothing_is_drawn(client, seed):
    assert client.generate("Hi", methods=["greedy"], max_tokens=1, seed=seed).seed == seed


@pytest.mark.parametrize("family", ["gpt2", "llama", "bart", "t5", "zh"])
@pytest.mark.parametrize(("method", "n"), [("sample", 3), ("contrastive", 1), ("beam", 2)])
def test_streamed_pieces_join_to_the_unary_text(client, tiny_models, family, method, n):
    request = {"model": tiny_models[family], "methods": [method], "n": n, "seed": 5}
    updates = list(client.stream("天气 is 😀", max_tokens=24, **request))
    joined = [""] * n
    for update in updates:
        for piece in update.pieces:
            joined[piece.index] += piece.text
    assert any(joined)
    assert joined == texts(updates[-1].result)
    assert joined == texts(client.generate("天气 is 😀", max_tokens=24, **request))
    assert not any(update.HasField("result") for update in updates[:-1])


async def test_a_seed_gives_the_same_text_alone_and_in_a_crowd(gateway):
    crowd = [
        {
            "prompt": "The issue " * (1 + seed % 3),
            "seed": seed,
            "max_tokens": 6 + seed,
            "methods": m,
        }
        for seed, m in enumerate([["sample"], ["beam"], ["sample:top_p=0.8"], ["contrastive"]] * 3)
    ]
    async with AsyncClient(gateway.address) as client:
        alone = [texts(await client.generate(**request)) for request in crowd]
        together = await asyncio.gather(*(client.generate(**request) for request in crowd))
    assert list(map(texts, together)) == alone


def test_leaving_a_stream_frees_its_rows(client):
    for _ in client.stream("Hi", **ENDLESS):
        wait_until(lambda: running(client) == 1)
        break
    wait_until_idle(client)


@pytest.mark.parametrize("call", ["generate", "stream"])
def test_a_deadline_frees_the_rows(client, call):
    with pytest.raises(SteerlineError) as raised:
        list(getattr(client, call)("Hi", timeout=0.5, **ENDLESS))
    assert raised.value.code == grpc.StatusCode.DEADLINE_EXCEEDED
    wait_until_idle(client)


async def test_cancelling_a_task_or_leaving_an_async_stream_frees_the_rows(gateway, client):
    async with AsyncClient(gateway.address) as async_client:
        task = asyncio.create_task(async_client.generate("Hi", **ENDLESS))
        async for _ in async_client.stream("Hi", **ENDLESS):
            await asyncio.to_thread(wait_until, lambda: running(client) == 2)
            break
        task.cancel()
        await asyncio.to_thread(wait_until_idle, client)


def test_killing_the_caller_frees_the_rows(gateway, client):
    code = f"import steerline; steerline.Client({gateway.address!r}).generate('Hi', **{ENDLESS})"
    with subprocess.Popen([sys.executable, "-c", code]) as caller:
        try:
            wait_until(lambda: running(client) == 1)
        finally:
            caller.kill()
    wait_until_idle(client)


def test_a_reply_may_be_larger_than_grpcs_default_limit(client):
    wordy = client.list_models()[-1].name
    reply = client.generate("Hi", model=wordy, n=64, min_tokens=200, max_tokens=200, seed=1)
    assert reply.ByteSize() > 4 << 20


def test_list_methods_gives_ranges_defaults_and_plug_ins(client):
    methods = {method.traits.name: method for method in client.list_methods()}
    alpha = methods["contrastive"].parameters[1]
    assert (alpha.name, alpha.type, alpha.default_value) == ("alpha", "float", "0.6")
    assert alpha.rules.double.lte == 1
    assert not methods["sample"].parameters[1].HasField("default_value")
    assert methods["pause"].parameters[0].name == "seconds"


def test_reflection_describes_the_service_and_the_plug_ins(gateway, client):
    pause = next(method for method in client.list_methods() if method.traits.name == "pause")
    with grpc.insecure_channel(gateway.address) as channel:
        database = ProtoReflectionDescriptorDatabase(channel)
        assert "grpc.health.v1.Health" in database.get_services()
        pool = DescriptorPool(database)
        service = pool.FindServiceByName("steerline.v1.GenerationService")
        assert "StreamGenerate" in service.methods_by_name
        assert "seconds" in pool.FindMessageTypeByName(pause.message_type).fields_by_name


@pytest.mark.skipif(sys.platform != "linux", reason="reads a process's memory maps")
def test_only_the_engine_loads_torch(gateway):
    def has_torch(process):
        return any("libtorch" in mapped.path for mapped in process.memory_maps())

    assert has_torch(gateway.engine)
    assert not has_torch(gateway.process)
