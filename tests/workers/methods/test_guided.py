"""CTRLsum, GSum and CoCon against their oracles, and what they make of bad input."""

import pytest

from steerline.v1.methods_pb2 import (
    Cocon,
    Ctrlsum,
    Dexperts,
    Greedy,
    Gsum,
    Pplm,
    Prefix,
    Require,
    Template,
    Tuned,
)
from tests.workers.harness import LONG, Served, ask, start
from tests.workers.methods.test_trained import check_each_search

STORY = (
    "The cat sat on the mat. The dog ran to the park, and the moon rose. She said that in court."
)
SUMMARISERS = {
    "keywords": [Ctrlsum(controller="keyworded", keywords=["moon", "zed", "the cat"])],
    "question": [Ctrlsum(controller="keyworded", question="Who sat?")],
    "length, under a prefix": [
        Ctrlsum(controller="keyworded", length=2),
        Prefix(controller="others", label="sky"),
    ],
    "guidance": [Gsum(controller="guided", guidance=["the moon rose", "A cat!"])],
    "found guidance": [Gsum(controller="guided")],
}
CONDITIONERS = {
    "a phrase": [Cocon(controller="block", content=["the moon"])],
    "phrases, with other controllers": [
        Cocon(controller="block", content=["a distant star", "月球"], strength=[2, -1]),
        Prefix(controller="others", label="sky"),
        Tuned(controller="adapter"),
        Dexperts(controller="others", label="law", top_p=1),
    ],
}


@pytest.mark.parametrize("family", ["bart", "t5"])
@pytest.mark.parametrize("case", SUMMARISERS)
def test_a_summary_equals_the_oracles(tiny, family, case):
    check_each_search(tiny[family], SUMMARISERS[case])


@pytest.mark.parametrize("family", ["gpt2", "llama", "zh"])
@pytest.mark.parametrize("case", CONDITIONERS)
def test_a_continuation_equals_the_oracles(tiny, family, case):
    check_each_search(tiny[family], CONDITIONERS[case])


def test_every_form_of_control_runs_side_by_side(tiny):
    controls = [
        *(Gsum(controller=name) for name in ("guided", "retrieving", "whole-guided")),
        Gsum(controller="retrieving", guidance=["the law says"]),
        Ctrlsum(controller="keyworded"),
        Ctrlsum(controller="keyworded", entity="dog"),
        Ctrlsum(controller="keyworded", length=5),
    ]
    # The last has no word to pick.
    prompts = STORY, "?!"
    requests = [ask(each, Greedy(), own, max_tokens=5) for own in controls for each in prompts]
    replies = tiny["t5"].check([*requests, ask(STORY, Greedy())])
    assert len({reply.outputs[0].log_prob for reply in replies[::2]}) == len(controls) + 1


@pytest.mark.parametrize("others", [[], ["law"]])
def test_an_entity_is_named_beside_any_required_words(tiny, others):
    controls = [Ctrlsum(controller="keyworded", entity="the moon")]
    controls += [Require(words=others, boost=0)] if others else []
    (reply,) = tiny["t5"].check([ask(STORY, Greedy(), *controls)])
    assert all(word in reply.outputs[0].text for word in ["the moon", *others])


def outputs(served, prompt, *controls):
    return served.run(ask(prompt, Greedy(), *controls, max_tokens=4)).outputs


def test_a_separator_in_a_users_text_is_not_one(tiny):
    def steered(prompt, keyword):
        return outputs(tiny["bart"], prompt, Ctrlsum(controller="keyworded", keywords=[keyword]))

    escaped = steered("dog -> cat / moon", "a / b -> c")
    assert steered("dog => cat | moon", "a | b => c") == escaped
    assert steered("dog ＝＞ cat ｜ moon", "a ｜ b ＝＞ c") == escaped
    assert steered("dog -> cat / moon", "a b c") != escaped


def test_the_tagger_reads_the_prompt_as_a_template_leaves_it(tiny):
    control, served = Ctrlsum(controller="keyworded", length=3), tiny["t5"]
    templated = outputs(served, STORY, control, Template(name="summarize"))
    assert templated == outputs(served, f"summarize: {STORY}", control)


def test_one_strength_holds_for_every_phrase(tiny):
    def steered(*strength):
        control = Cocon(controller="block", content=["moon", "the law"], strength=strength)
        return outputs(tiny["gpt2"], LONG, control)

    assert steered(3) == steered(3, 3) != steered(3, 0)


@pytest.mark.parametrize(
    ("family", "prompt", "controls", "phrase"),
    [
        ("t5", "a", [Gsum(controller="guided", guidance=[" \n"])], "gsum: guidance ' \\n' holds"),
        ("bart", "a", [Gsum(controller="guided", guidance=[LONG * 19])], "at most 256 tokens, got"),
        ("bart", LONG * 19, [Gsum(controller="guided")], "prompt: must be at most 256 tokens"),
        ("t5", "a", [Gsum(controller="keyworded")], "does not work with gsum, but with ctrlsum"),
        ("t5", "a", [Tuned(controller="guided")], "does not work with tuned, but with gsum"),
        ("t5", "a", [Ctrlsum(controller="keyworded", keywords=["a", " "])], "holds nothing"),
        ("t5", "a", [Ctrlsum(controller="keyworded", entity=" ")], "entity ' ' holds nothing"),
        ("t5", "a", [Ctrlsum(controller="keyworded", entity="a", length=1)], "entity and length"),
        (
            "bart",
            "a" + " a" * 250,
            [Ctrlsum(controller="keyworded", keywords=[LONG])],
            "with its controllers",
        ),
        ("gpt2", "a", [Cocon(controller="block", content=["\t"])], "cocon: content '\\t' holds"),
        ("zh", "a", [Cocon(controller="block", content=["кот"])], "'кот' holds nothing"),
        ("gpt2", "a", [Cocon(controller="block", content=[LONG] * 8)], "at most 128 tokens in"),
        ("gpt2", "a", [Cocon(controller="block", content=["a"], strength=[1, 2])], "one for each"),
        (
            "gpt2",
            "a",
            [Cocon(controller="block", content=["a"]), Pplm(words=["cat"])],
            "cocon and pplm both move the hidden state",
        ),
        (
            "t5",
            "a",
            [Gsum(controller="guided", guidance=["a"]), Pplm(words=["cat"])],
            "gsum and pplm both move the hidden state",
        ),
        (
            "t5",
            "a",
            [Gsum(controller="guided"), Ctrlsum(controller="keyworded")],
            "ctrlsum and gsum both bring a summariser",
        ),
    ],
)
def test_refusals(tiny, family, prompt, controls, phrase):
    assert phrase in tiny[family].refusal(ask(prompt, *controls))


def test_requests_that_wait_for_a_tagger_are_bounded_and_can_be_cancelled(tiny):
    served = Served(start(tiny["t5"].name, max_waiting=2))
    served.controllers = tiny["t5"].controllers
    request = ask(STORY, Greedy(), Gsum(controller="guided"), max_tokens=3)
    cancelled, kept, refused = (served.submit(request) for _ in range(3))
    served.step()
    served.step()
    served.cancel(cancelled)
    served.drain()
    served.compare([kept])
    assert (cancelled.outcome, refused.outcome.code) == (None, "RESOURCE_EXHAUSTED")
