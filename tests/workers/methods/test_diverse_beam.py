import pytest

from steerline.v1.methods_pb2 import Beam, DiverseBeam
from tests.workers.harness import LONG, PROMPTS, ask, texts_of, tokens_of


@pytest.mark.parametrize(
    ("search", "n"),
    [
        (DiverseBeam(), 4),
        (DiverseBeam(beams=6, groups=3, diversity=0.4, length_penalty=0.5, early_stopping=True), 4),
        (DiverseBeam(beams=3, groups=1, sibling_penalty=0.7), 3),
        (DiverseBeam(groups=2, diversity=3, sibling_penalty=0.3, length_penalty=2), 3),
    ],
    ids=["default", "groups", "siblings", "both"],
)
def test_equals_the_oracle(served, search, n):
    served.check(ask(prompt, search, n=n, max_tokens=10) for prompt in PROMPTS[:3])


def test_one_group_is_beam_search(served):
    plain, diverse = (served.run(ask(LONG, each, n=2)) for each in (Beam(), DiverseBeam(groups=1)))
    assert tokens_of(diverse) == tokens_of(plain)


def test_the_first_group_is_a_narrower_beam_search(served):
    narrow = served.run(ask(LONG, Beam(beams=2), n=2))
    diverse = served.run(ask(LONG, DiverseBeam(beams=6, groups=3), n=6))
    assert set(tokens_of(narrow)) <= set(tokens_of(diverse))


def test_groups_are_not_near_copies_of_each_other(served):
    plain, diverse = (
        served.run(ask(LONG, search, n=4, min_tokens=12))
        for search in (Beam(), DiverseBeam(diversity=20))
    )
    assert len(set(texts_of(diverse))) == len({tokens[1] for tokens in tokens_of(diverse)}) == 4
    assert len(set().union(*tokens_of(diverse))) > len(set().union(*tokens_of(plain)))
