import pytest

from steerline import Client, SteerlineError
from steerline.v1.variants_pb2 import ListVariantsRequest, ListVariantsResponse
from tests.server.evaluator import refused


def test_a_variant_fixes_its_defaults_and_never_changes(evaluator, fresh, tiny_models):
    name = fresh()
    variant = evaluator.create_variant(name, methods=["sample:top_p=0.9", "pause:seconds=0"])
    assert (variant.generation.model, variant.generation.HasField("max_tokens")) == (
        tiny_models["gpt2"],
        True,
    )
    assert variant.method_specs == ["sample:top_p=0.9", "pause:seconds=0.0"]
    assert evaluator.create_variant(name, methods=variant.method_specs) == variant
    with refused("ALREADY_EXISTS", name):
        evaluator.create_variant(name, methods=["greedy"])
    assert evaluator.get_variant(name) == variant


@pytest.mark.parametrize(
    ("name", "options", "phrase"),
    [
        ("a b", {}, "must be letters, digits"),
        ("a\0", {}, "must be letters, digits"),
        ("x" * 65, {}, "at most 64"),
        ("references", {}, "built in"),
        ("ok", {"methods": ["greedy", "beam"]}, "both searches"),
        ("ok", {"methods": ["mucoco:least_similarity=0.5", "ban:words=a"]}, "not work with ban"),
        ("ok", {"methods": ["pplm:topic=space", "cocon:controller=a,content=b"]}, "both move"),
        (
            "ok",
            {"methods": ["rerank:controller=a,label=b", "mmi_rerank:controller=a"]},
            "both rank",
        ),
        ("ok", {"max_tokens": 0}, "max_tokens: must be"),
        ("ok", {"model": "/etc"}, "unknown model"),
    ],
)
def test_a_bad_variant_is_refused(evaluator, name, options, phrase):
    with refused("INVALID_ARGUMENT", phrase):
        evaluator.create_variant(name, **options)


def test_a_name_is_only_ever_text(evaluator):
    assert evaluator.create_variant("贪心_1.0").name == "贪心_1.0"
    for name in ["' OR 1=1 --", "%", "a\0"]:
        with refused("NOT_FOUND", "unknown variant"):
            evaluator.get_variant(name)


def test_a_request_id_is_refused_with_another_body(evaluator, fresh):
    key, other = fresh(), fresh()
    evaluator.create_variant(fresh(), request_id=key)
    with refused("INVALID_ARGUMENT", "used for another request"):
        evaluator.create_variant(other, request_id=key)
    with refused("NOT_FOUND", other):
        evaluator.get_variant(other)


def test_pages_skip_and_repeat_nothing_while_others_write(evaluator_server, evaluator, fresh):
    names = [evaluator.create_variant(fresh()).name for _ in range(5)]
    request, seen = ListVariantsRequest(page_size=2), []
    with Client(evaluator_server.address) as client:
        for _ in range(2):
            page = client.call("ListVariants", request, ListVariantsResponse)
            seen += [variant.name for variant in page.variants]
            request.page_token = page.next_page_token
            evaluator.create_variant(fresh())
        assert seen == names[:0:-1]
        with refused("INVALID_ARGUMENT", "page_token"):
            client.call("ListVariants", ListVariantsRequest(page_token="x"), ListVariantsResponse)


def test_generate_takes_a_variants_name(client, fresh):
    recipe = {"methods": ["sample:top_k=5", "ban:words=cat"], "max_tokens": 9}
    name = client.evaluator.create_variant(fresh(), **recipe).name
    reply = client.generate("Hi", variant=name, seed=3, n=2)
    assert reply.outputs == client.generate("Hi", seed=3, n=2, **recipe).outputs
    assert reply.variant == list(client.stream("Hi", variant=name))[-1].result.variant == name
    with refused("INVALID_ARGUMENT", "max_tokens: must be unset"):
        client.generate("Hi", variant=name, max_tokens=5)
    with refused("INVALID_ARGUMENT", "not generated here"):
        client.generate("Hi", variant="references")
    client.evaluator.delete_variant(name)
    with refused("NOT_FOUND", name):
        client.generate("Hi", variant=name)


def test_a_chat_variant_sends_its_prompt_as_a_message(client, fresh, tiny_models):
    model = tiny_models["llama"]
    name = client.evaluator.create_variant(fresh(), model=model, system="Be brief").name
    messages = [{"role": "system", "content": "Be brief"}, {"role": "user", "content": "Hi"}]
    expected = client.generate(messages=messages, model=model, seed=1)
    reply = client.generate("Hi", variant=name, seed=1)
    assert (reply.outputs, reply.prompt_tokens) == (expected.outputs, expected.prompt_tokens)


def test_an_evaluator_apart_says_that_it_does_not_generate(evaluator_server):
    with Client(evaluator_server.address) as client, pytest.raises(SteerlineError, match="--only"):
        client.generate("Hi")
