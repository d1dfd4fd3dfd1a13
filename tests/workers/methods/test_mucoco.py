"""MuCoCO returns a text that meets its constraints, or the beam's and says so."""

import numpy as np
import pytest
import torch
from scipy.optimize import linear_sum_assignment

from steerline.v1.generation_pb2 import FINISH_REASON_FALLBACK
from steerline.v1.methods_pb2 import (
    Ban,
    Beam,
    Constraint,
    Greedy,
    Mucoco,
    Prefix,
    Template,
    Tuned,
)
from steerline_workers.methods.constraint import Distance
from tests.oracles.l2w import probability
from tests.oracles.trained import file_at
from tests.tiny_controllers import Controllers
from tests.tiny_models import FAMILIES, gpt2, save
from tests.workers.harness import LONG, PROMPTS, SHELF, Served, ask, start, texts_of, tokens_of

IMPOSSIBLE = Mucoco(least_similarity=0.999999, most_distance=1e-9, steps=6, beams=2)


def mucoco(**changes):
    return Mucoco(**{"beams": 2, "steps": 6, "anneal_steps": 2, "multiplier_step": 30} | changes)


def sky(least=0.6, controller="classifier"):
    return Constraint(controller=controller, label="sky", least_probability=least)


def test_it_equals_its_oracle(served):
    law = Constraint(controller="head", label="law", least_probability=0.4)
    requests = [
        ask(LONG, mucoco(), sky(), max_tokens=8),
        ask(PROMPTS[0], mucoco(least_similarity=0.6), Tuned(controller="rewriter"), max_tokens=7),
        ask(PROMPTS[0], mucoco(most_distance=0.7, patience=0), law, min_tokens=3, max_tokens=6),
        ask(
            "a", mucoco(least_similarity=0.3, original="beam", memory=1), sky(0.4), law,
            Prefix(controller="prefixes", label="sky"), max_tokens=6,
        ),
    ]  # fmt: skip
    outputs = [reply.outputs[0] for reply in served.check(requests)]
    assert any(output.finish_reason != FINISH_REASON_FALLBACK for output in outputs)
    for output in outputs:
        fell_back = output.finish_reason == FINISH_REASON_FALLBACK
        assert all(each.met for each in output.findings) != fell_back


@pytest.mark.parametrize(
    ("family", "prompts"),
    [("gpt2", ["rain", PROMPTS[2]]), ("bart", ["rain", "a moon"]), ("t5", [LONG])],
)
def test_other_lengths_equal_their_oracle(tiny, family, prompts):
    """These are prompts after which the model ends its text. BART's second text is empty."""
    served, search = tiny[family], mucoco(least_similarity=0.4, length_spread=2, steps=5)
    drafts = served.together([ask(prompt, Beam(beams=2)) for prompt in prompts])
    replies = served.check([ask(prompt, search) for prompt in prompts])
    assert [r.generated_tokens for r in replies] != [c.reply.generated_tokens for c in drafts]


def test_a_classifier_may_have_another_base_with_the_same_tokens(tiny, tmp_path):
    served = tiny["gpt2"]
    other = save(lambda: gpt2(FAMILIES["gpt2"]()[1], 0), tmp_path)
    served.controllers["cousin"] = file = Controllers(other, False, SHELF.name)["classifier"]
    (reply,) = served.check([ask(LONG, mucoco(steps=20), sky(0.5, "cousin"), max_tokens=6)])
    (finding,) = reply.outputs[0].findings
    assert (finding.name, finding.met) == ("cousin sky", True)
    actual = probability(file_at(file), "sky", reply.outputs[0].text)
    assert finding.value == pytest.approx(actual, abs=1e-4)


def test_it_says_when_it_falls_back_to_the_beam(served):
    (call,) = served.together([ask(LONG, IMPOSSIBLE, max_tokens=6)], stream=True)
    (output,) = call.reply.outputs
    assert tokens_of(call.reply) == tokens_of(served.run(ask(LONG, Beam(beams=2), max_tokens=6)))
    assert output.finish_reason == FINISH_REASON_FALLBACK and call.streamed == texts_of(call.reply)
    assert {(f.name, f.met) for f in output.findings} == {
        ("similarity", False),
        ("distance", False),
    }


def test_a_template_is_no_part_of_the_original(tiny):
    served, template = tiny["t5"], Template(text="The dog ran: {prompt}")
    wrapped = served.run(ask("a cat", IMPOSSIBLE, template)).outputs[0]
    spelled_out = served.run(ask("The dog ran: a cat", IMPOSSIBLE)).outputs[0]
    assert wrapped.text == spelled_out.text and wrapped.findings[0] != spelled_out.findings[0]


def test_it_stops_once_its_constraints_hold(tiny):
    served = tiny["gpt2"]

    def steps(**changes):
        call = served.submit(ask(LONG, mucoco(least_similarity=0.5, **changes), max_tokens=6))
        count = served.drain()
        assert call.reply.outputs[0].findings[0].met
        return count

    steps()
    assert steps(steps=30) == steps(steps=300) < steps(steps=30, patience=30)


def test_a_stream_goes_on_beside_it_and_a_cancel_frees_it(tiny):
    served = tiny["gpt2"]
    slow = served.submit(ask(LONG, Mucoco(most_distance=1e-9, steps=500, beams=2), max_tokens=4))
    for _ in range(30):
        served.step()
    stream = served.submit(ask("a", Greedy(), min_tokens=8, max_tokens=8), stream=True)
    while stream.outcome is None:
        served.step()
    assert slow.outcome is None
    served.cancel(slow)
    served.drain()


def test_its_memory_counts_against_the_cache(tiny_models):
    served = Served(start(tiny_models["gpt2"], cache_size=300_000))
    calls = [served.submit(ask("a", IMPOSSIBLE, max_tokens=16)) for _ in range(2)]
    assert (served.info.load.running_requests, served.info.load.waiting_requests) == (1, 1)
    served.drain()
    assert tokens_of(calls[0].reply) == tokens_of(calls[1].reply)
    assert "raise the server's cache_size" in served.refusal(ask("a", IMPOSSIBLE, max_tokens=40))


def test_the_distance_is_near_the_cheapest_matching():
    torch.manual_seed(0)
    ours, theirs = torch.nn.functional.normalize(torch.randn(2, 1, 6, 8), dim=3)
    costs, shares = (1 - ours @ theirs.mT)[0].numpy(), torch.full((1, 6), 1 / 6)
    exact = np.mean(costs[linear_sum_assignment(costs)])
    assert float(Distance.between(ours, shares, theirs, shares)) == pytest.approx(exact, abs=0.03)


@pytest.mark.parametrize(
    ("prompt", "methods", "message"),
    [
        ("a", [Mucoco()], "needs least_similarity, most_distance or a constraint"),
        ("a", [Mucoco(original="beam"), sky()], "original: has no effect"),
        ("a", [Greedy(), sky()], "constraint works only with mucoco"),
        ("a", [sky(), Ban(words=["a"])], "mucoco does not work with ban"),
        ("a", [sky(controller="prefixes")], "prefixes does not work with constraint"),
        ("a", [sky(controller="foreign")], "foreign has the tokens of"),
        ("", [Mucoco(most_distance=0.3)], "holds nothing"),
        ("a <|endoftext|> cat", [Mucoco(most_distance=0.3)], "holds a special token"),
        (LONG * 9, [sky()], "prompt: must be at most"),
        ("a", [Mucoco(steps=500, length_spread=8), sky()], "a request may cost"),
    ],
)
def test_refusals(tiny, prompt, methods, message):
    tiny["gpt2"].controllers["foreign"] = tiny["t5"].controllers["head"]
    assert message in tiny["gpt2"].refusal(ask(prompt, *methods))
