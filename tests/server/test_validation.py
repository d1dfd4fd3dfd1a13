import math

import grpc
import pytest
from google.protobuf.any_pb2 import Any

from steerline import SteerlineError
from steerline.v1.generation_pb2 import ChatMessage, GenerateRequest
from steerline.v1.methods_pb2 import Method, Pplm, Sample, Template

CHAT = [{"role": "user", "content": "Hi"}]
FIELD_99 = b"\x98\x06\x01"


def refusal(client, **request):
    with pytest.raises(SteerlineError) as raised:
        client.generate(**{"prompt": "Hi"} | request)
    assert raised.value.code == grpc.StatusCode.INVALID_ARGUMENT
    return raised.value.message


@pytest.mark.parametrize(
    ("request_", "phrases"),
    [
        ({"prompt": None}, ["prompt, messages"]),
        ({"prompt": ""}, ["prompt:", "at least 1", "got ''"]),
        ({"prompt": "天" * 100_000}, ["prompt:", "262144", "300000 bytes"]),
        ({"prompt": "word " * 1000}, ["prompt:", "at most 255 tokens"]),
        ({"messages": CHAT}, ["only one of prompt, messages"]),
        ({"prompt": None, "messages": [{"role": "bot", "content": "x"}]}, ["messages[0].role"]),
        ({"max_tokens": 0}, ["max_tokens:", "equal to 1", "got 0"]),
        ({"min_tokens": 65}, ["min_tokens:", "max_tokens (64)", "got 65"]),
        ({"priority": 7}, ["priority:", "got 7"]),
        ({"methods": ["sample:top_p=1.5"]}, ["sample.top_p:", "equal to 1", "got 1.5"]),
        ({"methods": [Sample(temperature=math.nan)]}, ["sample.temperature:", "got nan"]),
        ({"methods": [Sample(temperature=math.inf)]}, ["sample.temperature:", "got inf"]),
        ({"methods": ["pplm:topic=cats"]}, ["pplm.topic[0]:", "space", "got 'cats'"]),
        ({"methods": ["pplm:topic=space,space"]}, ["unique", "got ['space', 'space']"]),
        ({"methods": [Template()]}, ["template: one of name, text"]),
        ({"methods": ["greedy"] * 17}, ["methods:", "16", "got 17"]),
        ({"methods": [Method()]}, ["names no method"]),
        ({"methods": ["greedy", "beam"]}, ["greedy and beam are both searches"]),
        ({"methods": ["ban:words=a", "ban:words=b"]}, ["ban is given twice"]),
        ({"methods": ["greedy"], "n": 2}, ["n: must be 1", "greedy", "got 2"]),
        ({"methods": ["beam"], "n": 5}, ["n:", "beam.beams (4)", "got 5"]),
        ({"prompt": None, "messages": CHAT, "methods": ["template:name=tldr"]}, ["template"]),
        ({"methods": ["pause:seconds=2"]}, ["pause.seconds:", "equal to 1", "got 2"]),
        ({"methods": [Method(custom=Any(type_url="x/no.Such"))]}, ["no method 'no.Such'"]),
    ],
)
def test_a_bad_request_names_the_field_the_bound_and_the_value(client, request_, phrases):
    message = refusal(client, **request_)
    assert [phrase for phrase in phrases if phrase not in message] == [], message
    assert len(message) < 400


def test_an_unknown_model_lists_the_served_ones(client):
    message = refusal(client, model="gpt-5")
    assert all(model.name in message for model in client.list_models())


def test_unknown_fields_are_refused_at_any_depth(client):
    bag = Pplm.Bag.FromString(Pplm.Bag(words=["a"]).SerializeToString() + FIELD_99)
    assert "pplm.bags: Bag has no field number 99" in refusal(client, methods=[Pplm(bags=[bag])])
    turn = ChatMessage.FromString(ChatMessage(**CHAT[0]).SerializeToString() + FIELD_99)
    assert "messages: ChatMessage has no" in refusal(client, prompt=None, messages=[turn])


def test_a_plug_ins_parameters_are_checked_once_unpacked(client):
    (method,) = client.build_request("Hi", {"methods": ["pause"]}).methods
    for value, phrase in [
        (FIELD_99, "pause: Pause has no field number 99"),
        (b"\x11" + b"\xff" * 8, "pause.unbounded: must be finite; got nan"),
        (b"\xff", "cannot be decoded"),
    ]:
        method.custom.value = value
        assert phrase in refusal(client, methods=[method])


@pytest.mark.parametrize("rpc", ["Generate", "StreamGenerate"])
@pytest.mark.parametrize(
    ("body", "phrase"),
    [
        (b"\xff\xff", "cannot be decoded"),
        (b"\x12\x01\xff", "cannot be decoded"),
        (GenerateRequest(prompt="Hi").SerializeToString() + FIELD_99, "no field number 99"),
    ],
)
def test_bytes_that_are_not_a_request_are_refused(gateway, rpc, body, phrase):
    with grpc.insecure_channel(gateway.address) as channel, pytest.raises(grpc.RpcError) as raised:
        list(channel.unary_stream(f"/steerline.v1.GenerationService/{rpc}")(body))
    assert raised.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert phrase in raised.value.details()


def test_a_request_over_the_size_limit_is_refused(client):
    with pytest.raises(SteerlineError, match="1048576") as raised:
        client.generate("x" * (1 << 20))
    assert raised.value.code == grpc.StatusCode.RESOURCE_EXHAUSTED
