"""Tokens that are read ahead save passes, and change no text."""

import pytest

from steerline.v1.methods_pb2 import Cocon, Greedy, Sample, Stop, Tuned
from tests.workers.harness import DEVICE, LONG, ask

pytestmark = pytest.mark.skipif(DEVICE != "cpu", reason="a GPU reads the true tokens ahead")


def steps_for(served, request):
    call = served.submit(request)
    return served.drain(), call.reply.outputs[0]


def test_a_text_that_copies_its_prompt_takes_few_passes(served):
    steps, output = steps_for(served, ask(LONG, Greedy(), served.script(LONG), max_tokens=30))
    assert steps < len(output.token_ids) / 2


def test_a_text_that_goes_its_own_way_has_the_same_probability_as_in_a_crowd(served):
    words = LONG.split()
    text = " ".join([*words[:5], "moon", *words[2:8], "cat", *words[:3]])
    request = ask(LONG, Greedy(), served.script(text), max_tokens=40)
    alone, crowded = served.run(request), served.together([request] * 8)[0].reply
    assert alone.outputs[0].token_ids == crowded.outputs[0].token_ids
    assert alone.outputs[0].log_prob == pytest.approx(crowded.outputs[0].log_prob, abs=1e-3)


def test_it_stops_inside_a_draft(tiny):
    served, last = tiny["gpt2"], LONG.split()[6]
    request = ask(LONG, Greedy(), served.script(LONG), Stop(strings=[last]), max_tokens=30)
    assert served.run(request).outputs[0].text == LONG[: LONG.index(last)]


@pytest.mark.parametrize(
    "controls", [[], [Tuned(controller="adapter")], [Cocon(controller="block", content=["a cat"])]]
)
def test_looping_texts_equal_their_oracles(tiny, controls):
    searches = Greedy(), Sample(top_k=2)
    tiny["gpt2"].check([ask("a a a", each, *controls, max_tokens=40) for each in searches])
