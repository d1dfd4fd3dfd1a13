"""A prompt that begins as an earlier one did is read less, and answered the same."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from steerline.v1.methods_pb2 import (
    Beam,
    Contrastive,
    Dexperts,
    Gedi,
    Greedy,
    Pplm,
    Prefix,
    Tuned,
)
from tests.workers.harness import LONG, Served, ask, examples, start, tokens_of

READERS = {
    "plain": [Greedy()],
    "states": [Contrastive(k=3)],
    "prefix": [Greedy(), Prefix(controller="prefixes", label="sky")],
    "another prefix": [Greedy(), Prefix(controller="prefixes", label="law")],
    "adapter": [Greedy(), Tuned(controller="adapter")],
}
ON_THE_PLAIN_READER = [
    [Beam(beams=2)],
    [Greedy(), Pplm(words=["cat"], step_size=1, gamma=1, iterations=1)],
    [Greedy(), Dexperts(controller="prefixes", label="sky", against=["law"])],
    [Greedy(), Gedi(controller="prefixes", label="sky", against=["law"])],
]


@pytest.fixture(scope="module", params=["gpt2", "llama"])
def served(request, tiny_models):
    return Served(start(tiny_models[request.param], prompt_chunk=16))


def reused(served, prompt, methods, owner):
    (reply,) = served.check([ask(prompt, *methods, max_tokens=4, owner=owner)])
    return reply.reused_prompt_tokens


def test_only_the_same_reader_reuses_a_prompt(served):
    for ending, wanted in ((" Then", False), (" The cat sat", True)):
        for name, methods in READERS.items():
            assert bool(reused(served, LONG + ending, methods, "readers")) == wanted, name


def test_every_method_can_reuse_a_plain_prompt(served):
    reused(served, LONG, [Greedy()], "methods")
    for methods in ON_THE_PLAIN_READER * 2:
        assert reused(served, f"{LONG} A dog", methods, "methods") >= 16


def test_owners_share_nothing(served):
    counts = [reused(served, LONG, [Greedy()], owner) for owner in ("ann", "bo", "ann")]
    assert counts[:2] == [0, 0] and counts[2] >= 16


def test_a_half_read_prompt_is_not_kept(served):
    call = served.submit(ask(LONG * 2, Greedy(), owner="leaver"))
    served.step()
    served.cancel(call)
    assert reused(served, LONG * 2, [Greedy()], "leaver") == 0


@pytest.fixture(scope="module")
def cramped_and_forgetful(tiny_models):
    forgetful = Served(start(tiny_models["gpt2"], reuse_share=0))
    slot_bytes = (64 << 20) // forgetful.info.cache_tokens
    cramped = start(tiny_models["gpt2"], reuse_share=0.6, cache_size=200 * slot_bytes)
    return Served(cramped), forgetful


@examples(15)
@given(st.lists(st.lists(st.sampled_from([LONG, LONG[4:]]), min_size=1, max_size=2), max_size=8))
def test_kept_prompts_give_way_and_change_no_text(cramped_and_forgetful, prompts):
    requests = [ask(" ".join(parts), Greedy(), max_tokens=3) for parts in prompts]
    kept, read = ([c.reply for c in each.together(requests)] for each in cramped_and_forgetful)
    assert [tokens_of(each) for each in kept] == [tokens_of(each) for each in read]
    assert [each.outputs[0].log_prob for each in kept] == pytest.approx(
        [each.outputs[0].log_prob for each in read], abs=1e-4
    )
    assert not any(each.reused_prompt_tokens for each in read)
