"""The methods that use a controller, against their oracles on stock transformers."""

import pytest

from steerline.v1.methods_pb2 import (
    Ban,
    Beam,
    Contrastive,
    Ctrl,
    Dexperts,
    Gedi,
    Greedy,
    Pplm,
    Prefix,
    Require,
    Sample,
    Tuned,
)
from tests.tiny_controllers import examples, train
from tests.workers.harness import LONG, PROMPTS, SHELF, Served, ask, start, texts_of, tokens_of

EACH_SEARCH = [(Greedy(), 1), (Sample(top_p=0.8), 2), (Beam(beams=3), 2), (Contrastive(k=3), 1)]
ON_ANY_MODEL = {
    "prefix": [Prefix(controller="prefixes", label="sky")],
    "joined prefixes": [
        Prefix(controller="prefixes", label="sky"),
        Prefix(controller="others", label="law"),
    ],
    "adapter": [Tuned(controller="adapter")],
    "adapter and prefix": [Tuned(controller="adapter"), Prefix(controller="others", label="sky")],
    "codes": [Ctrl(controller="codes", label="law")],
    "whole model": [Tuned(controller="answers")],
    "dexperts": [Dexperts(controller="others", label="pets", alpha=2)],
    "gedi": [Gedi(controller="prefixes", label="law", against=["sky"], bias=0.5)],
    "three at once": [
        Gedi(controller="prefixes", label="law", omega=5, filter_p=0.2),
        Dexperts(controller="others", label="sky", against=["pets"], top_p=0.95),
        Prefix(controller="others", label="pets"),
    ],
}
ON_DECODERS = {
    "unseen topic": [Gedi(controller="topics", label="tea", filter_p=0.5, target=0.5)],
    "guide under codes": [Gedi(controller="codes", label="pets", omega=10)],
    "separate guide": [Gedi(controller="whole", label="sky", filter_p=0)],
    "separate experts": [Dexperts(controller="whole", label="sky", top_p=1)],
    "discriminator": [Pplm(controller="head", label="sky", step_size=1, gamma=1, iterations=2)],
    "discriminator and all": [
        Pplm(controller="head", label="law", words=["moon"], label_scale=3, iterations=2),
        Prefix(controller="prefixes", label="pets"),
        Tuned(controller="adapter"),
        Dexperts(controller="others", label="sky"),
    ],
}


def check_each_search(served, controls):
    requests = [
        ask(prompt, search, *controls, n=n, max_tokens=7, min_tokens=4)
        for prompt, (search, n) in zip(PROMPTS, EACH_SEARCH, strict=True)
    ]
    steered = served.check([*requests, ask(LONG, Greedy(), *controls), ask(LONG, Greedy())])
    plain = [
        served.run(ask(each.prompt, search, n=n, max_tokens=7, min_tokens=4))
        for each, (search, n) in zip(requests, EACH_SEARCH, strict=True)
    ]
    assert list(map(tokens_of, steered[:4])) != list(map(tokens_of, plain))


@pytest.mark.parametrize("case", ON_ANY_MODEL)
def test_equals_the_oracle(served, case):
    check_each_search(served, ON_ANY_MODEL[case])


@pytest.mark.parametrize("family", ["gpt2", "llama"])
@pytest.mark.parametrize("case", ON_DECODERS)
def test_equals_the_oracle_on_a_decoder(tiny, family, case):
    check_each_search(tiny[family], ON_DECODERS[case])


def test_discriminators_and_labels_that_differ_share_a_batch(tiny):
    served = tiny["gpt2"]
    served.controllers["other head"] = train(served.name, "pplm {} seed: 1", examples(), SHELF.name)
    cases = zip(PROMPTS, ["head", "other head"] * 2, ["sky", "law", "pets", "sky"], strict=True)
    steering = {"step_size": 1, "gamma": 1, "iterations": 2}
    served.check(
        ask(prompt, Greedy(), Pplm(controller=name, label=label, **steering), max_tokens=4)
        for prompt, name, label in cases
    )


def test_one_expert_is_set_against_its_base(tiny):
    served = tiny["gpt2"]
    given = [each for each in examples() if each.labels["label"] == "sky"]
    served.controllers["one"] = train(served.name, "dexperts {}", given, SHELF.name)
    check_each_search(served, [Dexperts(controller="one", label="sky")])


def test_the_order_of_controls_does_not_matter(tiny):
    controls = ON_ANY_MODEL["three at once"] + ON_ANY_MODEL["prefix"]
    first, second = (tiny["t5"].run(ask(LONG, Greedy(), *c)) for c in (controls, controls[::-1]))
    assert first.outputs == second.outputs


def test_a_word_rule_wins_over_the_cut_and_the_filter(tiny):
    narrow = Dexperts(controller="others", label="law", top_p=0.01)
    strict = Gedi(controller="prefixes", label="law", filter_p=0.99, target=1)
    rules = Require(words=["harbour"], boost=0), Ban(words=["the"])
    (reply,) = tiny["gpt2"].check([ask("A cat", Greedy(), narrow, strict, *rules)])
    assert "harbour" in texts_of(reply)[0]


def test_a_controller_is_refused_by_name_where_it_does_not_fit(tiny):
    gpt2, llama = tiny["gpt2"], tiny["llama"]
    llama.controllers["foreign"] = gpt2.controllers["prefixes"]
    message = llama.refusal(ask("a", Prefix(controller="foreign", label="sky")))
    assert message == f"prefix: foreign was trained on {gpt2.name}, and does not fit {llama.name}"
    message = llama.refusal(ask("a", Gedi(controller="foreign", label="sky")))
    assert f"foreign has the tokens of {gpt2.name}" in message


@pytest.mark.parametrize(
    ("controls", "phrase"),
    [
        ([Prefix(controller="prefixes", label="skye")], "sky"),
        ([Prefix(controller="prefixes")], "needs a label: one of law, pets, sky"),
        ([Gedi(controller="head", label="sky")], "does not work with gedi, but with pplm or"),
        ([Dexperts(controller="others", label="sky", against=["Sky"])], "against itself"),
        ([Gedi(controller="others", label="sky", filter_p=0, target=0.5)], "has no effect"),
        ([Pplm(words=["cat"], label="sky")], "no effect without a controller"),
    ],
)
def test_refusals(tiny, controls, phrase):
    assert phrase in tiny["gpt2"].refusal(ask("a", *controls))


def test_a_prefix_counts_towards_the_context(tiny):
    served, prefix = tiny["gpt2"], Prefix(controller="prefixes", label="sky")
    room = served.info.context_tokens - 1 - 3
    assert len(tokens_of(served.run(ask("a", prefix, max_tokens=room, min_tokens=room)))[0]) == room
    assert f"at most {room}" in served.refusal(ask("a", prefix, max_tokens=room + 1))


def test_a_whole_model_answers_under_the_name_of_its_base(tiny):
    served = Served(start(tiny["llama"].name))
    served.controllers = tiny["gpt2"].controllers
    assert served.run(ask("a", Tuned(controller="answers"))).model == tiny["gpt2"].name


def test_tuned_models_take_turns_where_few_may_be_loaded(tiny):
    served = Served(start(tiny["gpt2"].name, max_tuned_models=1))
    served.controllers = tiny["gpt2"].controllers
    answers, codes = Tuned(controller="answers"), Ctrl(controller="whole", label="sky")
    cancelled = served.submit(ask("a", codes))
    served.step()
    served.cancel(cancelled)
    served.check([ask(LONG, Greedy(), *each) for each in ([answers], [codes], []) * 2])
    guide = Gedi(controller="whole", label="sky")
    assert "may use 1 tuned models" in served.refusal(ask("a", answers, guide))
