import pytest

from steerline.v1.methods_pb2 import Greedy, Template
from tests.workers.harness import ask

PROMPT = "the {cat} sat"


@pytest.mark.parametrize("family", ["gpt2", "t5"])
@pytest.mark.parametrize(
    ("template", "filled"),
    [
        (Template(name="tldr"), f"{PROMPT}\nTL;DR:"),
        (Template(name="summarize"), f"summarize: {PROMPT}"),
        (
            Template(name="translate", slots={"target": "German"}),
            f"translate English to German: {PROMPT}",
        ),
        (
            Template(name="translate", slots={"source": "Dutch", "target": "Greek"}),
            f"translate Dutch to Greek: {PROMPT}",
        ),
        (
            Template(name="question", slots={"question": "Who?"}),
            f"question: Who? context: {PROMPT}",
        ),
        (
            Template(text="{{a}} {a}{a} {prompt}", slots={"a": "{prompt}"}),
            "{a} {prompt}{prompt} " + PROMPT,
        ),
        (Template(text="{prompt.__class__} {prompt}"), "{prompt.__class__} " + PROMPT),
    ],
)
def test_is_the_same_as_sending_the_filled_prompt(tiny, family, template, filled):
    templated, plain = map(
        tiny[family].run, [ask(PROMPT, Greedy(), template), ask(filled, Greedy())]
    )
    assert (templated.prompt_tokens, templated.outputs) == (plain.prompt_tokens, plain.outputs)


@pytest.mark.parametrize(
    ("template", "reason"),
    [
        (Template(text="no slot"), "must hold {prompt}"),
        (Template(name="translate"), "needs 'target'"),
        (Template(name="tldr", slots={"tone": "dry"}), "no slot 'tone'"),
        (Template(name="tldr", slots={"prompt": "other"}), "no slot 'prompt'"),
        (Template(text="{prompt}" * 100), "must be at most 255 tokens"),
    ],
)
def test_refusals(tiny, template, reason):
    assert reason in tiny["gpt2"].refusal(ask(PROMPT, template))
