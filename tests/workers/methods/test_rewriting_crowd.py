"""MMI, Learning to Write and MuCoCO get their oracles' texts among all the other methods."""

from hypothesis import given
from hypothesis import strategies as st

from steerline.v1.methods_pb2 import Beam, Constraint, L2w, Mmi, MmiRerank, Mucoco, Sample, Tuned
from tests.workers.crowd import check_crowd, members
from tests.workers.harness import LONG, PROMPTS, ask, examples

SEARCH = Mucoco(least_similarity=0.4, beams=2, steps=4, anneal_steps=0, multiplier_step=30)
REQUESTS = [
    ask(LONG, Beam(beams=2), Mmi(), MmiRerank(controller="backward"), max_tokens=6),
    ask(PROMPTS[0], Sample(), Mmi(first_tokens=3), n=2, seed=1, max_tokens=6),
    ask(LONG, L2w(controller="critics", beams=2, weights={"style": 3}), max_tokens=6),
    ask("a", L2w(controller="critics", beams=2, temperature=1), seed=2, max_tokens=6),
    ask(
        LONG,
        SEARCH,
        Constraint(controller="head", label="sky", least_probability=0.3),
        max_tokens=5,
    ),
    ask(PROMPTS[0], SEARCH, Tuned(controller="rewriter"), max_tokens=6),
]


@examples(2)
@given(st.lists(members(), min_size=1, max_size=2), st.randoms())
def test_each_equals_its_oracle_in_a_random_crowd(tiny, others, dice):
    staying = [(request, dice.randrange(12), None) for request in REQUESTS]
    leaving = [(request, 0, dice.randrange(4, 36)) for request in REQUESTS]
    for family in ("llama", "t5"):
        check_crowd(tiny[family], others + staying + leaving)
