"""The repetition penalty and no-repeat n-grams."""

import pytest

from steerline.v1.methods_pb2 import (
    Beam,
    Contrastive,
    DiverseBeam,
    Greedy,
    NoRepeatNgram,
    RepetitionPenalty,
    Sample,
)
from tests.workers.harness import LONG, PROMPTS, ask, tokens_of

SEARCHES = [Greedy(), Sample(top_k=4), Beam(beams=2), DiverseBeam(beams=2), Contrastive(k=2)]
CONTROLS = [
    RepetitionPenalty(penalty=1.5),
    RepetitionPenalty(penalty=3, include_prompt=True),
    NoRepeatNgram(size=2),
    NoRepeatNgram(size=1, include_prompt=True),
]


@pytest.mark.parametrize("search", SEARCHES, ids=lambda search: type(search).__name__)
def test_each_requests_own_control_acts_as_in_the_oracle(served, search):
    choices = [[], *([control] for control in CONTROLS)]
    requests = [ask(LONG, search, *controls, min_tokens=14, max_tokens=14) for controls in choices]
    assert len({tokens_of(reply)[0] for reply in served.check(requests)}) > 1


@pytest.mark.parametrize("family", ["gpt2", "llama", "zh"])
@pytest.mark.parametrize("search", [Greedy(), Beam()], ids=["greedy", "beam"])
def test_with_the_prompt_included_they_equal_transformers(tiny, family, search):
    controls = RepetitionPenalty(include_prompt=True), NoRepeatNgram(size=2, include_prompt=True)
    tiny[family].check((ask(prompt, search, *controls) for prompt in PROMPTS), transformers=True)


def test_a_penalty_lowers_negative_scores_too(served):
    """Under beam search every score is negative."""
    request = ask(LONG, Beam(), RepetitionPenalty(penalty=100), min_tokens=30, max_tokens=30)
    assert len(set(tokens_of(served.run(request))[0])) == 30


@pytest.mark.parametrize(
    ("control", "fields"), [(RepetitionPenalty, {"penalty": 100}), (NoRepeatNgram, {"size": 1})]
)
def test_the_prompt_counts_only_when_asked(tiny, control, fields):
    served = tiny["zh"]
    prompt = "今天天气很好，我们去公园散步。火箭飞向太空和月球，小猫在看星星。"

    def reused(**scope):
        request = ask(prompt, Greedy(), control(**fields, **scope), min_tokens=12)
        return set(tokens_of(served.run(request))[0]) & set(served.stock.encode(prompt))

    assert reused()
    assert not reused(include_prompt=True)
