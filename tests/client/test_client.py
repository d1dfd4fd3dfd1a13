import socket
import subprocess
import sys

import grpc
import pytest

from steerline import AsyncClient, Client, SteerlineError
from steerline.v1.methods_pb2 import Sample
from tests.server.gateway import environment


async def test_specs_and_messages_give_one_text_from_both_clients(gateway, client):
    request = {"seed": 3, "max_tokens": 12, "priority": "batch"}
    text = client.generate("Hi", methods=[Sample(top_k=3)], **request).outputs[0].text
    assert text != client.generate("Hi", **request).outputs[0].text
    async with AsyncClient(gateway.address) as async_client:
        request["methods"] = ["sample:top_k=3", "pause:seconds=0"]
        assert (await async_client.generate("Hi", **request)).outputs[0].text == text
        updates = [update async for update in async_client.stream("Hi", **request)]
        assert "".join(piece.text for update in updates for piece in update.pieces) == text
        assert await async_client.list_methods() == client.list_methods()


def test_messages_reach_a_chat_model_and_no_other(client, tiny_models):
    messages = [{"role": "user", "content": "Hi"}]
    chat = client.generate(messages=messages, model=tiny_models["llama"], max_tokens=1)
    plain = client.generate("Hi", model=tiny_models["llama"], max_tokens=1)
    assert chat.prompt_tokens > plain.prompt_tokens
    with pytest.raises(SteerlineError, match="chat template"):
        client.generate(messages=messages, model=tiny_models["gpt2"])


def test_an_unknown_name_is_matched_against_the_plug_ins_too(client):
    with pytest.raises(SteerlineError, match="did you mean pause"):
        client.generate("Hi", methods=["pauze"])


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        ({"methods": ["sample:top_p=high"]}, "top_p must be a finite number"),
        ({"methods": [Sample]}, "methods: each must be"),
        ({"seed": -1}, "seed: cannot be -1"),
        ({"prompt": "\ud800"}, "prompt: cannot be"),
        ({"priority": "urgent"}, "priority: cannot be 'urgent'"),
    ],
)
def test_what_cannot_be_sent_fails_without_a_gateway(nowhere, arguments, phrase):
    with Client(nowhere) as client, pytest.raises(SteerlineError, match=phrase) as raised:
        client.generate(**arguments)
    assert raised.value.code == grpc.StatusCode.INVALID_ARGUMENT


def test_a_misspelt_argument_is_a_type_error(nowhere):
    with Client(nowhere) as client, pytest.raises(TypeError, match="did you mean max_tokens"):
        client.generate("Hi", max_token=1)


async def test_no_gateway_is_unavailable(nowhere):
    async with AsyncClient(nowhere) as client:
        with pytest.raises(SteerlineError, match="no gateway answers at unix:") as raised:
            await anext(client.stream("Hi"))
    assert raised.value.code == grpc.StatusCode.UNAVAILABLE


def test_a_proxy_variable_does_not_capture_loopback(gateway):
    code = f"import steerline; steerline.Client({gateway.address!r}).list_models(timeout=30)"
    with socket.socket() as dead_proxy:
        dead_proxy.bind(("127.0.0.1", 0))
        proxy = f"http://127.0.0.1:{dead_proxy.getsockname()[1]}"
        variables = environment(grpc_proxy=proxy, no_grpc_proxy="", no_proxy="")
        assert subprocess.run([sys.executable, "-c", code], env=variables).returncode == 0
