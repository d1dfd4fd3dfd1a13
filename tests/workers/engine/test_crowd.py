"""A request gets its oracle's text, whoever else joins, runs and leaves."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.workers.crowd import SEARCHES, VERY_LONG, check_crowd, crowds, guided_crowds
from tests.workers.harness import ask, examples


@examples(12)
@given(crowds)
def test_each_request_equals_its_oracle_in_a_random_crowd(served, crowd):
    check_crowd(served, crowd)


@pytest.mark.parametrize("family", ["llama", "t5"])
@examples(4)
@given(st.data())
def test_so_does_one_with_keywords_guidance_or_content(tiny, family, data):
    served = tiny[family]
    check_crowd(served, data.draw(guided_crowds(served.info.encoder_decoder)))


def test_very_unlike_lengths_run_side_by_side(served):
    prompts = [VERY_LONG, "a", VERY_LONG[:150], "b", "c"]
    calls = served.together(
        ask(prompt, search, min_tokens=30, max_tokens=30, n=n)
        for prompt, (search, n) in zip(prompts, [SEARCHES[3], *SEARCHES[:4]], strict=True)
    )
    served.compare(calls)
