"""Learning to Write rescores every offer by its discriminators, and by any classifier."""

import pytest

from steerline.v1.methods_pb2 import Ban, Beam, L2w, Scorer, Stop
from tests.workers.harness import LONG, PROMPTS, ask, tokens_of

WEIGHTS = {"repetition": 3, "entailment": 1, "relevance": 2, "style": 4}


def l2w(**changes):
    return L2w(**{"controller": "critics", "beams": 3, "weights": WEIGHTS} | changes)


def test_it_equals_its_oracle(served):
    served.check([
        ask(LONG, l2w(), n=3, max_tokens=8),
        ask(PROMPTS[0], l2w(temperature=1.8, beams=2), Ban(words=["the"]), seed=5, max_tokens=6),
        ask(PROMPTS[1], l2w(weights={}), Stop(strings=["e"]), min_tokens=3, max_tokens=6),
    ])  # fmt: skip


def test_any_classifier_is_a_scorer_whatever_its_tokens(tiny):
    served = tiny["gpt2"]
    served.controllers["foreign"] = tiny["t5"].controllers["head"]
    sky, law = Scorer(controller="foreign", label="sky"), Scorer(controller="prefixes", label="law")
    both, alone = served.check(
        [ask(LONG, l2w(), sky, law, max_tokens=4), ask(LONG, L2w(beams=2), law, max_tokens=4)]
    )
    (output,) = both.outputs
    assert {each.name for each in output.findings} == {
        "model",
        *WEIGHTS,
        "foreign sky",
        "prefixes law",
    }
    assert sum(each.value for each in output.findings) == pytest.approx(output.score)
    assert output.findings[0].value == pytest.approx(output.log_prob / len(output.token_ids))
    assert [each.name for each in alone.outputs[0].findings] == ["model", "prefixes law"]


def test_with_no_weights_it_is_a_beam_search(tiny):
    served, lengths = tiny["gpt2"], {"min_tokens": 10, "max_tokens": 10}
    plain = tokens_of(served.run(ask(LONG, Beam(beams=3), **lengths)))
    off = l2w(weights=dict.fromkeys(WEIGHTS, 0), temperature=0)
    assert tokens_of(served.run(ask(LONG, off, **lengths))) == plain
    assert tokens_of(served.run(ask(LONG, l2w(weights={"style": 50}), **lengths))) != plain


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ([L2w()], "needs a controller"),
        ([L2w(weights=WEIGHTS), Scorer(controller="head", label="sky")], "has no effect"),
        ([Beam(), Scorer(controller="head", label="sky")], "scorer works only with l2w"),
        ([Scorer(controller="head", label="sea")], "unknown label"),
        ([L2w(controller="head")], "head does not work with l2w"),
        ([L2w(controller="theirs")], "theirs has the tokens of"),
    ],
)
def test_refusals(tiny, methods, message):
    tiny["gpt2"].controllers["theirs"] = tiny["t5"].controllers["critics"]
    assert message in tiny["gpt2"].refusal(ask("a", *methods))
