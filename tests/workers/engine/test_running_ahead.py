"""Starting each pass on the device's guesses, as a GPU does, changes no text."""

from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import given

from steerline.v1.methods_pb2 import Ban, Beam, Contrastive, DiverseBeam, Greedy, Sample, Stop
from steerline_workers.engine.cpu.model import CpuModel
from steerline_workers.engine.model import loading
from steerline_workers.engine.model.feeds import Feed
from tests.workers.crowd import STEERING, check_crowd, crowds
from tests.workers.harness import LONG, PROMPTS, Served, ask, examples, start


class Ahead(CpuModel):
    """A CPU has no queue, so it can read the guesses at once."""

    runs_ahead = True
    passes = []  # noqa: RUF012

    def read(self, feeds, guesses=None):
        guessed = []
        for each in guesses.branches if guesses else ():
            for index, slot in zip(each.guesses, each.slots, strict=True):
                past = np.concatenate(each.pasts).reshape(-1, each.length)[guesses.parents[index]]
                slots = np.append(past, np.int32(slot))
                token = min(int(guesses.tokens[index]), self.vocabulary.size - 1)
                guessed.append(Feed([token], slots, each.source, each.are_trials))
        self.passes.append((len(guessed), len(feeds)))
        states, ends = super().read([*guessed, *feeds])
        count = len(guessed)
        return torch.cat((states[ends[:count]], states)), [count + end for end in ends[count:]]


@pytest.fixture(scope="module", params=["gpt2", "bart"])
def ahead(request, tiny_models):
    with mock.patch.object(loading, "model_type", lambda device: Ahead):
        return Served(start(tiny_models[request.param], device="cpu", prompt_chunk=16))


@examples(12)
@given(crowds)
def test_each_request_equals_its_oracle_in_a_random_crowd(ahead, crowd):
    check_crowd(ahead, crowd)


@pytest.mark.parametrize(
    ("search", "n"), [(Greedy(), 1), (Sample(top_p=0.8), 3), (Beam(), 1), (Contrastive(), 1)]
)
def test_after_the_prompt_every_pass_starts_on_guesses(ahead, search, n):
    Ahead.passes.clear()
    ahead.check([ask("a", search, Ban(words=["cat"]), n=n, min_tokens=12)])
    # BART's first token is forced, so the other beams' guesses are wasted, but none is wrong.
    assert Ahead.passes[0] == (0, 1)
    assert all(guessed and not known for guessed, known in Ahead.passes[1:])
    assert len(Ahead.passes) == 12 + isinstance(search, Contrastive)


def test_a_wrong_guess_is_read_again(ahead):
    Ahead.passes.clear()
    stop = Stop(strings=list("aeiou"))
    ahead.check([ask(prompt, Beam(), stop, n=4) for prompt in PROMPTS[:3]])
    assert any(known for _, known in Ahead.passes[4:])


def test_requests_that_cannot_be_foreseen_wait_for_no_pass_when_they_are_the_more(ahead):
    Ahead.passes.clear()
    ahead.check([ask("a", search, min_tokens=12) for search in (*[DiverseBeam()] * 2, Greedy())])
    assert len(Ahead.passes) == 12


def test_steered_requests_that_start_apart_come_to_share_their_passes(ahead):
    def late(size):
        return ask(LONG, Greedy(), STEERING[0], min_tokens=size, max_tokens=size)

    calls = [ahead.submit(ask("a", Greedy(), min_tokens=100, max_tokens=100))]
    Ahead.passes.clear()
    for _ in range(3):
        calls.append(ahead.submit(late(8)))
        for _ in range(3):
            ahead.step()
    ahead.drain()
    ahead.compare(calls)
    assert sum(known == 3 for _, known in Ahead.passes) >= 4
