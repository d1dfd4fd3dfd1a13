"""BLEU, chrF and ROUGE against sacrebleu and rouge-score."""

import numpy as np
import pytest
import sacrebleu
from hypothesis import given, settings
from hypothesis import strategies as st
from rouge_score.rouge_scorer import RougeScorer

from steerline_evaluators.items import Item
from tests.evaluators.scoring import plain

ENGLISH = ["the", "The", "cat", "cat,", "sat.", "3.5", "a-b", "it's", "café", "“so”", "&amp;", "\n"]
CHINESE = [*"今天气很好，。", "iPhone ", "15", " the "]
quick = settings(max_examples=60, deadline=None, derandomize=True, database=None)


def corpora(pieces, space, start=""):
    texts = st.lists(st.sampled_from(pieces), max_size=12).map(space.join)
    references = st.lists(texts.map(lambda text: start + text), min_size=1, max_size=3)
    return st.lists(st.builds(Item, text=texts, references=references), min_size=1, max_size=4)


def transposed(items):
    return [[(*item.references, None, None)[index] for item in items] for index in range(3)]


english, chinese = corpora(ENGLISH, " ", "a dog "), corpora(CHINESE, "", "我")


@quick
@given(english.map(lambda items: (items, "13a")) | chinese.map(lambda items: (items, "zh")))
def test_bleu_equals_sacrebleu(case):
    items, tokenizer = case
    expected = sacrebleu.corpus_bleu([i.text for i in items], transposed(items), tokenize=tokenizer)
    value = plain.values("bleu", items)["bleu"]
    assert value == (pytest.approx(expected.score) if expected.totals[-1] else None)


def test_bleu_may_ignore_case():
    items = [Item(text="The Mill is a cheap pub", references=("the mill is a Cheap pub",))]
    assert plain.values("bleu:lowercase=true", items)["bleu"] == pytest.approx(100)
    assert plain.values("bleu", items)["bleu"] < 50


@quick
@given(english)
def test_an_outputs_own_bleu_is_sentence_bleu(items):
    expected = [sacrebleu.sentence_bleu(item.text, item.references).score for item in items]
    assert plain.each("bleu", items, "bleu") == pytest.approx(expected)


@quick
@given(english | chinese)
def test_chrf_equals_sacrebleu(items):
    expected = sacrebleu.corpus_chrf([item.text for item in items], transposed(items))
    assert plain.values("chrf", items)["chrf"] == pytest.approx(expected.score)


@quick
@given(english)
def test_rouge_equals_rouge_score(items):
    scorer = RougeScorer(["rouge1", "rouge2", "rougeL"])
    scores = [scorer.score_multi(item.references, item.text) for item in items]
    expected = {name: np.mean([each[name].fmeasure for each in scores]) for name in scores[0]}
    assert plain.values("rouge", items) == pytest.approx(expected)


@pytest.mark.parametrize(
    "text",
    ["今天天气很好", "新款iPhone 15手机壳", "きょうはいいてんき", "сегодня очень хорошая погода"],
)
def test_identical_texts_score_full_marks_in_any_script(text):
    items = [Item(text=text, references=[text])]
    assert plain.values("rouge", items) == {"rouge1": 1, "rouge2": 1, "rougeL": 1}
    assert plain.values("bleu", items)["bleu"] == pytest.approx(100)
    assert plain.values("chrf", items)["chrf"] == pytest.approx(100)


def test_rouge_counts_the_chinese_in_mixed_text():
    items = [Item(text="I love 北京", references=["i love 上海"])]
    expected = {"rouge1": 2 / 4, "rouge2": 1 / 3, "rougeL": 2 / 4}
    assert plain.values("rouge", items) == pytest.approx(expected)
    assert plain.values("rouge:letters=ascii", items)["rouge1"] == 1


def test_rouge_can_tell_accents_apart():
    items = [Item(text="schön", references=["schün"])]
    assert plain.values("rouge:letters=unicode", items)["rouge1"] == 0


def test_rouge_keeps_the_accents_of_a_language_that_needs_them():
    items = [Item(text="mà tôi bàn cá", references=["má tôi bán cá"])]
    assert plain.values("rouge", items)["rouge1"] == 0.5
    assert plain.values("rouge:letters=ascii", items)["rouge1"] == 1


def test_texts_too_short_for_a_score_give_a_reason_and_no_number():
    items = [Item(text="red shoes", references=["red shoes"])]
    bleu = plain.summaries("bleu", items)["bleu"]
    assert bleu.value is None and "max_order=2" in bleu.reason
    assert plain.values("bleu:max_order=2", items)["bleu"] == pytest.approx(100)
    rouge = plain.summaries("rouge", [Item(text="shoes", references=["shoes"])])
    assert (rouge["rouge1"].value, rouge["rouge2"].value) == (1, None)
    wordless = plain.summaries("rouge", [Item(text="?!", references=["?!"])])["rouge1"]
    assert (wordless.value, wordless.reason) == (None, "the references have no words")


def test_a_blank_reference_is_ignored_and_a_bare_one_is_not_read_by_letter():
    text = "the cat sat on the mat"
    expected = plain.values("bleu", [Item(text=text[:15], references=[text])])
    for references in (text, [" ", text]):
        assert plain.values("bleu", [Item(text=text[:15], references=references)]) == expected
