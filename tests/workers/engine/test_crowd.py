"""A request gets its oracle's text, whoever else joins, runs and leaves."""

from hypothesis import given

from tests.workers.crowd import SEARCHES, VERY_LONG, check_crowd, crowds
from tests.workers.harness import ask, examples


@examples(12)
@given(crowds)
def test_each_request_equals_its_oracle_in_a_random_crowd(served, crowd):
    check_crowd(served, crowd)


def test_very_unlike_lengths_run_side_by_side(served):
    prompts = [VERY_LONG, "a", VERY_LONG[:150], "b", "c"]
    calls = served.together(
        ask(prompt, search, min_tokens=30, max_tokens=30, n=n)
        for prompt, (search, n) in zip(prompts, [SEARCHES[3], *SEARCHES[:4]], strict=True)
    )
    served.compare(calls)
