"""MMI marks down what the model would say anyway, and favours texts that recall their prompt."""

import pytest

from steerline.v1.generation_pb2 import ChatMessage
from steerline.v1.methods_pb2 import (
    Beam,
    Contrastive,
    Greedy,
    Mmi,
    MmiRerank,
    Prefix,
    Rerank,
    Sample,
    Template,
    Tuned,
)
from tests.workers.harness import LONG, PROMPTS, ask, texts_of, tokens_of


def test_the_rule_equals_its_oracle(served):
    served.check([
        ask(LONG, Beam(beams=3), Mmi(first_tokens=3, length_bonus=0.5), n=2, max_tokens=8),
        ask(PROMPTS[0], Greedy(), Mmi(weight=1)),
        ask(PROMPTS[1], Sample(), Mmi(first_tokens=2), Tuned(controller="adapter"), n=2, seed=1),
        ask(LONG, Contrastive(k=3), Mmi(first_tokens=4),
            Prefix(controller="prefixes", label="sky")),
    ])  # fmt: skip


def test_the_rule_changes_the_text_of_a_model_that_answers(tiny):
    served, model = tiny["gpt2"], Tuned(controller="answers")
    plain, ruled = served.check(
        [ask(LONG, Greedy(), model), ask(LONG, Greedy(), model, Mmi(weight=2))]
    )
    assert tokens_of(plain) != tokens_of(ruled)


def test_an_end_mark_in_a_turn_is_plain_text(tiny):
    served, model = tiny["gpt2"], Tuned(controller="answers")
    tokenizer = served.stock.tokenizer
    prompt = f"a cat{tokenizer.eos_token}the dog"
    spelled = tokenizer.encode(prompt, split_special_tokens=True)
    marked, plain = (served.run(ask(each, Mmi(), model)) for each in (prompt, "a"))
    assert marked.prompt_tokens - plain.prompt_tokens == len(spelled) - 1
    assert len(spelled) > len(tokenizer.encode(prompt))


def test_the_empty_prompt_keeps_its_template(tiny):
    """This prompt is nearly empty, so at full weight the rule would cancel the model."""
    served, template = tiny["llama"], Template(text="{prompt}" + LONG)
    chat = ask(None, Beam(), Mmi(weight=1), messages=[ChatMessage(role="user", content="a")])
    for request in (ask("a", Beam(), Mmi(weight=1), template), chat):
        request.max_tokens = 1
        (output,) = served.run(request).outputs
        assert (
            0
            < output.score
            < served.run(ask(LONG, Beam(), Mmi(weight=1), max_tokens=1)).outputs[0].score
        )


@pytest.mark.parametrize(
    ("family", "controller"),
    [(each, "backward") for each in ("gpt2", "llama", "bart", "t5")] + [("zh", "whole-backward")],
)
def test_reranking_equals_its_oracle(tiny, family, controller):
    rerank = MmiRerank(controller=controller, candidates=4, weight=0.7, length_bonus=0.3)
    replies = tiny[family].check([
        ask(f"a cat\nthe dog\n\n{PROMPTS[0]}\n", Beam(), rerank, n=4, max_tokens=6),
        ask(LONG, Sample(), Mmi(), rerank, n=2, seed=2, max_tokens=6),
        ask("a </s> b <|endoftext|>", Sample(), rerank, seed=1, max_tokens=1),
    ])  # fmt: skip
    for output in replies[0].outputs:
        assert sum(each.value for each in output.findings) == pytest.approx(output.score)


def test_reranking_takes_its_own_search_in_any_order(tiny):
    served, methods = tiny["gpt2"], [Mmi(), MmiRerank(controller="backward")]
    first, second = (
        served.run(ask(LONG, *each, n=8, max_tokens=3)) for each in (methods, methods[::-1])
    )
    assert texts_of(first) == texts_of(second) and len(first.outputs) == 8


@pytest.mark.parametrize(
    ("prompt", "methods", "message"),
    [
        ("a", [MmiRerank(controller="adapter")], "adapter does not work with mmi_rerank"),
        ("a", [Tuned(controller="backward")], "but with mmi_rerank"),
        (" \n", [MmiRerank(controller="backward")], "holds nothing that backward can read"),
        (LONG * 9, [Mmi()], "prompt: must be at most"),
        (
            "a",
            [MmiRerank(controller="backward"), Rerank(controller="head", label="sky")],
            "mmi_rerank and rerank both rank",
        ),
    ],
)
def test_refusals(tiny, prompt, methods, message):
    assert message in tiny["gpt2"].refusal(ask(prompt, *methods))
