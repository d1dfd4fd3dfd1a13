"""Trained models and their real tokenizers, one of each family."""

import pytest
from huggingface_hub import model_info

from steerline.v1.methods_pb2 import (
    Ban,
    Beam,
    Contrastive,
    DiverseBeam,
    Greedy,
    Pplm,
    Require,
    Sample,
)
from steerline_workers.methods.pplm import TOPICS
from tests.oracles.controls import find
from tests.workers.harness import Served, ask, start, texts_of

GPT2, T5 = "openai-community/gpt2", "google-t5/t5-small"
MODELS = [GPT2, "HuggingFaceTB/SmolLM2-135M-Instruct", "facebook/bart-base", T5]
PROMPTS = ["translate English to German: The house is small.", "The ferry left the harbour, and"]


@pytest.fixture(scope="module", params=MODELS)
def real(request):
    return Served(start(request.param, cache_size=256 << 20))


@pytest.fixture(scope="module")
def gpt2():
    return Served(start(GPT2, cache_size=256 << 20))


@pytest.fixture(scope="module")
def t5():
    return Served(start(T5, cache_size=256 << 20))


def test_a_hub_model_names_the_commit_of_its_weights(gpt2, tiny):
    assert gpt2.info.revision == model_info(GPT2).sha
    assert not tiny["gpt2"].info.revision


def test_greedy_and_beam_equal_transformers(real):
    searches = [(Greedy(), 1), (Beam(beams=3), 2)]
    requests = [ask(prompt, search, n=n) for prompt in PROMPTS for search, n in searches]
    for request, reply in zip(requests, real.check(requests, transformers=True), strict=True):
        for output in reply.outputs:
            assert output.text == real.stock.shown(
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


def test_pplm_brings_in_its_topic_at_its_defaults(gpt2):
    def on_topic(*methods):
        reply = gpt2.run(ask("The issue focused on", *methods, n=8, max_tokens=24, seed=1))
        return sum(any(find(word, text) for word in TOPICS["space"]) for text in texts_of(reply))

    assert on_topic(Sample(top_k=10)) <= 1
    assert on_topic(Pplm(topic=["space"])) >= 4


def test_a_required_word_never_breaks_a_character(gpt2):
    rule = Require(words=["garden"])
    requests = [
        ask("我喜欢猫😀我喜欢猫😀我", Greedy(), rule, max_tokens=size) for size in range(2, 12)
    ]
    for call in gpt2.together(requests):
        before, word, _ = texts_of(call.reply)[0].partition(" garden")
        assert word and "\ufffd" not in before


@pytest.mark.parametrize(("word", "variant"), [("it's", " It’s"), ("New York", " New\n\n York")])
def test_a_ban_covers_other_apostrophes_and_spaces(gpt2, word, variant):
    script = gpt2.script(variant)
    assert texts_of(gpt2.run(ask("a", Greedy(), script))) == [variant]
    assert variant not in texts_of(gpt2.run(ask("a", Greedy(), script, Ban(words=[word]))))[0]


def test_t5_text_has_no_spaces_before_punctuation(t5):
    written = "the cat , we are told , is n't here . rock ' n ' roll"
    (call,) = t5.together([ask("a", Greedy(), t5.script(written), max_tokens=40)], stream=True)
    assert (
        call.streamed == texts_of(call.reply) == ["the cat, we are told, isn't here. rock'n'roll"]
    )


def test_words_that_t5_cannot_read_are_refused(t5):
    assert t5.run(ask("summarize: a {b} <unk> c", Greedy())).outputs
    assert "cannot read '你好世界'" in t5.refusal(ask("summarize: 你好世界", Greedy()))


def test_groups_that_agree_give_one_text(t5):
    texts = texts_of(t5.run(ask("translate English to German: Good morning", DiverseBeam(), n=4)))
    assert "Guten Morgen" in texts and len(set(texts)) == len(texts)
