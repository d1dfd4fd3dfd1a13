"""What only the engine can know to be wrong is refused before any model runs."""

import pytest

from steerline.v1.methods_pb2 import (
    Ban,
    Beam,
    Contrastive,
    DiverseBeam,
    Greedy,
    Pplm,
    Require,
    Sample,
)
from tests.tiny_models import CONTEXT
from tests.workers.harness import Served, ask, start


@pytest.mark.parametrize(
    ("methods", "reason"),
    [
        ([Greedy(), Beam()], "greedy and beam are both searches"),
        ([DiverseBeam(beams=4, groups=3)], "groups: must divide beams (4), got 3"),
        ([DiverseBeam(groups=1, diversity=1)], "diversity: has no effect"),
        ([DiverseBeam(sibling_penalty=1)], "sibling_penalty: has no effect"),
        ([Pplm(words=["cat"], iterations=1, kl_scale=1)], "kl_scale: has no effect"),
        ([Pplm()], "pplm: give a topic"),
        ([Pplm(words=[" "])], "pplm.words: a word must hold more than white space"),
        ([Pplm(words=["cat", "斑马"])], "pplm.words: this model cannot write '斑马'"),
        ([Require(words=["🦓"])], "require.words: this model cannot write '🦓'"),
        ([Require(words=["the cat"]), Ban(words=["CAT"])], "without one of ban.words"),
        ([Ban(words=["\n"])], "ban.words: a word must hold more than white space"),
    ],
)
def test_methods_that_cannot_work(tiny, methods, reason):
    assert reason in tiny["zh"].refusal(ask("a", *methods))


@pytest.mark.parametrize(
    ("family", "words", "max_tokens", "reason"),
    [
        ("gpt2", CONTEXT, 1, f"prompt: must be at most {CONTEXT - 1} tokens"),
        ("gpt2", 200, CONTEXT - 199, f"max_tokens: must be at most {CONTEXT - 200} "),
        ("bart", CONTEXT - 1, 1, f"prompt: must be at most {CONTEXT} tokens"),
        ("bart", 200, CONTEXT, f"max_tokens: must be at most {CONTEXT - 1} "),
    ],
)
def test_one_token_past_the_context(tiny, family, words, max_tokens, reason):
    served = tiny[family]
    assert reason in served.refusal(ask(" the" * words, max_tokens=max_tokens))
    shorter = (words - 1, 1) if max_tokens == 1 else (words, max_tokens - 1)
    served.check([ask(" the" * shorter[0], Greedy(), max_tokens=shorter[1])], transformers=True)


def test_a_prompt_with_no_tokens_and_an_unknown_model(tiny):
    assert "holds nothing" in tiny["zh"].refusal(ask(" "))
    assert "model: must be one of" in tiny["zh"].refusal(ask("a", model="other"))


@pytest.fixture(scope="module")
def small(tiny_models):
    return Served(start(tiny_models["gpt2"], max_rows=8, max_cost=1000, cache_size=300_000))


@pytest.mark.parametrize(
    ("methods", "fields", "reason"),
    [
        ([Sample()], {"n": 9}, "may use 8 rows (n, beams or k), got 9"),
        ([Beam(beams=9)], {}, "may use 8 rows"),
        ([Contrastive(k=9)], {}, "may use 8 rows"),
        ([Contrastive(k=8)], {"max_tokens": 126}, "may cost 1000, got 1008"),
        ([Pplm(words=["cat"], iterations=20)], {"max_tokens": 30}, "may cost 1000"),
        ([Sample()], {"n": 8, "max_tokens": 100}, "this model's cache holds"),
    ],
)
def test_limits_on_rows_cost_and_cache(small, methods, fields, reason):
    assert reason in small.refusal(ask("a", *methods, **fields))


def test_a_request_at_the_limits_runs(small):
    assert small.run(ask("a", Contrastive(k=8), min_tokens=125, max_tokens=125)).outputs
