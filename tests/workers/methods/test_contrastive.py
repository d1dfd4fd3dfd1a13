import pytest

from steerline.v1.methods_pb2 import Contrastive, Greedy
from tests.workers.harness import PROMPTS, ask, tokens_of


def written(served, search):
    calls = served.together(ask(prompt, search, min_tokens=24, max_tokens=24) for prompt in PROMPTS)
    return [tokens_of(call.reply)[0] for call in calls]


@pytest.mark.parametrize(("k", "alpha"), [(5, 0.6), (3, 0.1), (2, 1)])
def test_equals_the_oracle_beside_longer_and_shorter_texts(served, k, alpha):
    served.check(ask(prompt, Contrastive(k=k, alpha=alpha), max_tokens=10) for prompt in PROMPTS)


def test_alpha_0_and_k_1_are_greedy(served):
    greedy = written(served, Greedy())
    assert written(served, Contrastive(alpha=0)) == greedy == written(served, Contrastive(k=1))


def test_repeats_less_than_greedy_on_every_family(served):
    def variety(search):
        return sum(len(set(tokens)) for tokens in written(served, search))

    assert variety(Contrastive()) > variety(Greedy())


def test_does_not_lean_on_the_decoding_loop_of_transformers(tiny, monkeypatch):
    monkeypatch.delattr("transformers.GenerationMixin.generate")
    assert all(written(tiny["gpt2"], Contrastive()))
