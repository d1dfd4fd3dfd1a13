"""Required and banned words, judged on the decoded text."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from steerline.v1.methods_pb2 import (
    Ban,
    Beam,
    Contrastive,
    DiverseBeam,
    Greedy,
    NoRepeatNgram,
    Pplm,
    Require,
    Sample,
    Stop,
)
from tests.oracles.controls import find
from tests.workers.harness import LONG, PROMPTS, ask, examples, texts_of

SEARCHES = [Greedy(), Sample(), Sample(top_k=2), Beam(), DiverseBeam(), Contrastive()]
WORDS = ["cat", "cats", "category", "the", "the cat", "moon", "a", "zed", "go go", "42", "ok!"]
WORDS += ["月球", "月", "星星", "火箭"]
searches = st.sampled_from(SEARCHES)
prompts = st.sampled_from(PROMPTS)
seeds = st.integers(0, 99)
other_controls = st.tuples(
    st.sampled_from([None, NoRepeatNgram(size=1), NoRepeatNgram(size=2, include_prompt=True)]),
    st.sampled_from([None, None, Stop(strings=[" "]), Stop(strings=["t", "e", "星"])]),
    st.sampled_from([None, None, None, Pplm(words=["cat", "moon"], step_size=1, iterations=1)]),
).map(lambda controls: [control for control in controls if control])


def least_tokens(served, words):
    forced = 2 * (served.stock.special.forced_eos_token_id is not None)
    return forced + sum(len(served.stock.spell(word)) for word in words)


def outputs_for(search):
    return 1 if isinstance(search, Greedy | Contrastive) else 3


def test_each_rule_equals_its_oracle(served):
    plain = served.run(ask(LONG, Greedy(), min_tokens=8)).outputs[0].text
    ban = Ban(words=["the", *(word for word in plain.replace("\ufffd", " ").split()[:3])])
    rules = [ban, Require(words=["moon", "月球"]), Require(words=["zed"], boost=0)]
    served.check(
        ask(LONG, search, rule, min_tokens=8, max_tokens=14)
        for rule in rules
        for search in (Greedy(), Beam(beams=2))
    )


@examples(60)
@given(
    words=st.lists(st.sampled_from(WORDS), min_size=1, max_size=4, unique=True),
    slack=st.sampled_from([0, 0, 1, 2, 3, 12]),
    boost=st.sampled_from([0, 10, 100]),
    search=searches,
    controls=other_controls,
    prompt=prompts,
    seed=seeds,
)
def test_required_words_always_appear(served, words, slack, boost, search, controls, prompt, seed):
    rules = Require(words=words, boost=boost), Ban(words=["dog", "茶"])
    size, n = least_tokens(served, words) + slack, outputs_for(search)
    reply = served.run(ask(prompt, search, *rules, *controls, max_tokens=size, n=n, seed=seed))
    assert reply.outputs
    for text in texts_of(reply):
        assert [word for word in words if not find(word, text)] == [], text
        assert not find("dog", text) and not find("茶", text)


@examples(40)
@given(search=searches, controls=other_controls, prompt=prompts, seed=seeds)
def test_words_that_the_model_would_write_never_appear_once_banned(
    served, search, controls, prompt, seed
):
    def texts(*rules):
        fields = {"n": outputs_for(search), "seed": seed, "min_tokens": 6, "max_tokens": 8}
        return texts_of(served.run(ask(prompt, search, *rules, *controls, **fields)))

    written = " ".join(texts()).replace("\ufffd", " ")
    words = ["the", *(word.swapcase() for word in written.split() if word.isalnum())]
    for text in texts(Ban(words=words)):
        assert [word for word in words if find(word, text)] == [], text


def dictated(served, parts, *rules):
    request = ask("a", Greedy(), served.script(*parts), *rules, max_tokens=40)
    return served.run(request).outputs[0].text


@pytest.mark.parametrize("family", ["gpt2", "bart"])
@pytest.mark.parametrize(
    ("word", "parts"),
    [
        ("cat", ["cat"]),
        ("cat", ["The", " cat"]),
        ("cat", ["The", " ", "c", "a", "t"]),
        ("cat", ["The\n", "CA", "t"]),
        ("Cat", ['"', "cat", '"']),
        ("cat", ["猫", "cat", "猫"]),
        ("new york", [" New", " York"]),
        ("café", [" CAFÉ"]),
        ("кот", [" КоТ"]),
        ("斑马", ["小斑马"]),
        ("🦓", ["a🦓"]),
    ],
)
def test_a_ban_holds_for_any_case_and_any_split_into_bytes(tiny, family, word, parts):
    assert find(word, dictated(tiny[family], parts))
    assert not find(word, dictated(tiny[family], parts, Ban(words=[word])))


@pytest.mark.parametrize(
    ("word", "text"), [("moon", "the moon"), ("zed", "a zed"), ("月球", "看月球")]
)
def test_a_ban_holds_with_every_tokenizer(served, word, text):
    assert find(word, dictated(served, [text]))
    assert not find(word, dictated(served, [text], Ban(words=[word])))


@pytest.mark.parametrize(("word", "text"), [("at", "The cat sat"), ("ca", "The cat")])
def test_a_ban_spares_longer_words(tiny, word, text):
    assert dictated(tiny["gpt2"], [text], Ban(words=[word])) == text


def test_a_stop_string_does_not_cut_a_longer_word_down_to_a_banned_one(tiny):
    text = dictated(tiny["gpt2"], ["The cat"], Ban(words=["ca"]), Stop(strings=["t"]))
    assert not find("ca", text)


def test_a_required_word_does_not_grow_into_a_longer_one(served):
    assert find("cat", dictated(served, ["the cats"], Require(words=["cat"])))


def test_one_required_word_does_not_swallow_another(tiny):
    served, words = tiny["zh"], ["the cat", "cats"]
    rule, size = Require(words=words), least_tokens(served, words)
    request = ask("a", Greedy(), served.script("the cats"), rule, max_tokens=size)
    (text,) = texts_of(served.run(request))
    assert all(find(word, text) for word in words), text


@pytest.mark.parametrize("word", ["🦓", "café", "斑马", "C++", "New York"])
def test_any_word_can_be_required_of_a_byte_tokenizer(tiny, word):
    served = tiny["llama"]
    size = least_tokens(served, [word])
    requests = [ask("a", each, Require(words=[word]), max_tokens=size + 2) for each in SEARCHES]
    assert all(find(word, call.reply.outputs[0].text) for call in served.together(requests))


def test_a_budget_too_small_for_the_words_is_refused(served):
    words = ["zed", "月球"]
    size = least_tokens(served, words)
    refusal = served.refusal(ask("a", Require(words=words), max_tokens=size - 1))
    assert f"max_tokens: must be at least {size}" in refusal
