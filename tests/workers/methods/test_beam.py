import pytest

from steerline.v1.methods_pb2 import Beam
from tests.workers.harness import PROMPTS, ask


@pytest.mark.parametrize(
    ("beam", "fields"),
    [
        (Beam(), {"n": 4}),
        (Beam(beams=2, length_penalty=0), {"n": 2}),
        (Beam(beams=3, length_penalty=2, early_stopping=True), {"n": 3}),
        (Beam(beams=6, length_penalty=-0.5), {"n": 2, "min_tokens": 5}),
    ],
    ids=["default", "neutral", "early", "least length"],
)
def test_n_best_and_scores_equal_transformers(served, beam, fields):
    requests = [ask(prompt, beam, max_tokens=16, **fields) for prompt in PROMPTS]
    served.check(requests, transformers=True)


def test_a_larger_length_penalty_gives_longer_text(served):
    def length(penalty):
        requests = [ask(prompt, Beam(length_penalty=penalty), max_tokens=24) for prompt in PROMPTS]
        return sum(call.reply.generated_tokens for call in served.together(requests))

    assert length(-1) <= length(0) < length(3)


def test_early_stopping_ends_sooner(tiny):
    def length(early):
        beam = Beam(beams=2, length_penalty=2, early_stopping=early)
        requests = [ask(prompt, beam, max_tokens=40) for prompt in PROMPTS]
        replies = tiny["gpt2"].check(requests, transformers=True)
        return sum(reply.generated_tokens for reply in replies)

    assert length(True) < length(False)
