import pytest
import torch

from steerline.v1.methods_pb2 import Beam, Contrastive, Sample
from tests.oracles.sample import distributions
from tests.workers.harness import LONG, PROMPTS, ask, tokens_of

SETTINGS = {
    "plain": Sample(),
    "cold": Sample(temperature=0.5),
    "top-k": Sample(top_k=7),
    "top-p": Sample(top_p=0.4),
    "all": Sample(temperature=1.7, top_k=40, top_p=0.7),
}


def p_value(observed, expected):
    """Of a chi-square test, with the rare cells pooled."""
    rare = expected < 5
    observed, expected = (
        torch.cat((counts[~rare], counts[rare].sum()[None])) for counts in (observed, expected)
    )
    terms = ((observed - expected) ** 2 / expected)[expected > 0]
    return float(torch.special.gammaincc(torch.tensor((len(terms) - 1) / 2), terms.sum() / 2))


def test_equals_the_oracle_with_unlike_settings_in_one_batch(served):
    searches = [*SETTINGS.values(), Sample(top_k=100_000, top_p=1e-9), Sample(temperature=0.001)]
    served.check(
        ask(PROMPTS[seed % 4], search, n=2, seed=seed, max_tokens=8)
        for seed, search in enumerate(searches)
    )


@pytest.mark.parametrize("search", SETTINGS.values(), ids=SETTINGS)
def test_draws_follow_the_warpers_of_transformers(tiny, search):
    served = tiny["gpt2"]
    calls = served.together(ask(LONG, search, n=64, seed=seed, max_tokens=1) for seed in range(200))
    drawn = torch.tensor([token for call in calls for (token,) in tokens_of(call.reply)])
    _, wanted = distributions(served.stock.start(served.stock.encode(LONG)).logits, search)
    assert wanted[drawn].all()
    assert p_value(drawn.bincount(minlength=len(wanted)), wanted * len(drawn)) > 1e-3


def test_draws_are_independent_across_steps_samples_and_seeds(tiny):
    flat = Sample(temperature=100)
    calls = tiny["gpt2"].together(ask("a", flat, n=16, seed=s, min_tokens=12) for s in range(16))
    drawn = torch.tensor([tokens_of(call.reply) for call in calls])
    for axis in range(3):
        assert (drawn == drawn.roll(1, axis)).float().mean() < 0.01


@pytest.mark.parametrize("seed", [0, 2**64 - 1])
def test_a_sample_depends_on_neither_the_crowd_nor_n(served, seed):
    alone = tokens_of(served.run(ask(LONG, SETTINGS["top-p"], n=5, seed=seed)))
    crowd = [ask("a", each, seed=seed) for each in (Beam(), *SETTINGS.values(), Contrastive())]
    *_, fewer = served.together([*crowd, ask(LONG, SETTINGS["top-p"], n=3, seed=seed)])
    assert tokens_of(fewer.reply) == alone[:3]
    assert len(set(alone)) > 1


def test_a_request_with_no_search_samples(tiny):
    unnamed, named = (tiny["gpt2"].run(ask(LONG, *each, seed=3)) for each in ([], [Sample()]))
    assert unnamed.outputs == named.outputs
