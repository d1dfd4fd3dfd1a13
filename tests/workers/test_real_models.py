"""Trained models and their real tokenizers, one of each family."""

import pytest

from steerline.v1.methods_pb2 import Ban, Beam, Contrastive, Greedy, Pplm, Require, Sample
from steerline_workers.methods.pplm import TOPICS
from tests.oracles.controls import find
from tests.workers.harness import Served, ask, start, texts_of

GPT2, T5 = "openai-community/gpt2", "google-t5/t5-small"
MODELS = [GPT2, "HuggingFaceTB/SmolLM2-135M-Instruct", "facebook/bart-base", T5]
PROMPTS = ["translate English to German: The house is small.", "The ferry left the harbour, and"]


@pytest.fixture(scope="module", params=MODELS)
def real(request):
    return Served(start(request.param, cache_size=256 << 20))


def test_greedy_and_beam_equal_transformers(real):
    searches = [(Greedy(), 1), (Beam(beams=3), 2)]
    requests = [ask(prompt, search, n=n) for prompt in PROMPTS for search, n in searches]
    for request, reply in zip(requests, real.check(requests, transformers=True), strict=True):
        for output in reply.outputs:
            assert output.text == real.stock.decode(
                real.stock.encode(request.prompt), output.token_ids
            )


def test_contrastive_search_and_pplm_equal_their_oracles(real):
    pplm = Pplm(topic=["space"], step_size=0.04)
    real.check([ask(PROMPTS[1], Contrastive(k=3), max_tokens=4)])
    real.check([ask(PROMPTS[1], Beam(beams=2), pplm, max_tokens=3)])


def test_word_rules_hold_on_the_real_tokenizer(real):
    plain = real.run(ask(PROMPTS[1], Greedy())).outputs[0].text
    banned = [word.upper() for word in plain.split() if word.isalpha()]
    required = ["Zanzibar", "ice cream", *([] if real.name == T5 else ["月球"])]
    rules = Require(words=required), Ban(words=banned)
    searches = [Greedy(), Sample(), Beam(beams=2), Contrastive(k=2)]
    for call in real.together(ask(PROMPTS[1], each, *rules, max_tokens=18) for each in searches):
        (text,) = texts_of(call.reply)
        assert [word for word in required + banned if find(word, text)] == required, text


def test_chinese_is_banned_and_streamed_through_real_bytes(real):
    if real.name == T5:
        pytest.skip("T5 has no Chinese")
    script = real.script("看月球🚀")
    free, banned = real.together(
        (
            ask("a", Greedy(), script, *rules, max_tokens=16)
            for rules in ([], [Ban(words=["月球"])])
        ),
        stream=True,
    )
    assert free.streamed == texts_of(free.reply) == ["看月球🚀"]
    assert banned.streamed[0].startswith("看月") and "月球" not in banned.streamed[0]


def test_every_shipped_topic_can_be_written(real):
    topics = [topic for topic in TOPICS if real.name != T5 or not topic.endswith("_zh")]
    assert real.run(ask("a b", Pplm(topic=topics, iterations=1), max_tokens=1)).outputs


def test_pplm_brings_in_its_topic_at_its_defaults():
    served = Served(start(GPT2, cache_size=256 << 20))

    def on_topic(*methods):
        reply = served.run(ask("The issue focused on", *methods, n=8, max_tokens=24, seed=1))
        return sum(any(find(word, text) for word in TOPICS["space"]) for text in texts_of(reply))

    assert on_topic(Sample(top_k=10)) <= 1
    assert on_topic(Pplm(topic=["space"])) >= 4
