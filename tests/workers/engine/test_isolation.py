"""One request's exception fails that request alone."""

import pytest

from steerline.v1.methods_pb2 import Contrastive, Greedy, Pplm, RepetitionPenalty
from tests.workers.engine import faulty
from tests.workers.harness import Served, ask, start, tokens_of

FAULTS = {
    f"{name}.{hook}": [*search, plugin(hook=hook)]
    for name, search, plugin, hooks in [
        ("greedy", [Greedy()], faulty.FaultyControl, "prepare rewrite adjust stops unsettled"),
        ("contrastive", [Contrastive()], faulty.FaultyControl, "adjust stops"),
        ("search", [], faulty.FaultySearch, "propose advance results"),
    ]
    for hook in hooks.split()
}


@pytest.fixture(scope="module")
def served(tiny_models):
    return Served(start(tiny_models["gpt2"], plugins=[faulty.__name__]))


@pytest.mark.parametrize(
    "steering", [[], [Pplm(words=["cat"], step_size=1)]], ids=["plain", "pplm"]
)
@pytest.mark.parametrize("methods", FAULTS.values(), ids=FAULTS)
def test_a_plug_ins_exception_spares_the_requests_beside_it(served, methods, steering):
    def request(prompt, methods):
        return ask(prompt, *methods, RepetitionPenalty(), *steering, min_tokens=5, max_tokens=5)

    healthy = [request(prompt, [*methods[:-1], type(methods[-1])()]) for prompt in ("a b", "The c")]
    first, broken, last = served.together(
        [healthy[0], request("a cat", methods), healthy[1]], stream=True
    )
    assert broken.outcome.code == "INTERNAL"
    assert "RuntimeError" in broken.outcome.message and "private" not in broken.outcome.message
    assert [tokens_of(first.reply), tokens_of(last.reply)] == [
        tokens_of(served.run(each)) for each in healthy
    ]


def test_misshapen_candidates_spare_the_requests_beside_them(served):
    healthy = ask("a b", faulty.FaultySearch())
    beside, broken = served.together([healthy, ask("a", faulty.FaultySearch(hook="shape"))])
    assert broken.outcome.code == "INTERNAL"
    assert tokens_of(beside.reply) == tokens_of(served.run(healthy))
