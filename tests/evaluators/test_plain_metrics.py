"""Diversity, length, coverage and cost, against their definitions."""

import numpy as np
import pytest
import sacrebleu
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.metrics.simulation import zipf_words
from steerline_evaluators.items import Item
from steerline_evaluators.stats.jackknife import Sample
from tests.evaluators.scoring import plain

quick = settings(max_examples=60, deadline=None, derandomize=True, database=None)


def texts(size=None):
    return st.lists(st.sampled_from("abcd"), min_size=size or 1, max_size=size or 9).map(" ".join)


def ngrams(text, n):
    words = text.split()
    return [tuple(words[start : start + n]) for start in range(len(words) - n + 1)]


def distinct(outputs, n):
    every = [ngram for text in outputs for ngram in ngrams(text, n)]
    return len(set(every)) / len(every) if every else None


@quick
@given(st.lists(texts(), min_size=1, max_size=6))
def test_distinct_is_distinct_ngrams_over_all_ngrams(outputs):
    expected = {f"distinct{n}": distinct(outputs, n) for n in (1, 2, 3)}
    assert plain.values("distinct", outputs) == pytest.approx(expected)


def test_distinct_is_exact_for_a_set_that_is_read_in_slices():
    outputs = list(map(" ".join, zipf_words(np.random.default_rng(0), 250_000).reshape(-1, 50)))
    expected = {f"distinct{n}": distinct(outputs, n) for n in (1, 2, 3)}
    assert plain.values("distinct", outputs) == expected


@quick
@given(st.lists(texts(), min_size=2, max_size=6))
def test_self_bleu_is_each_outputs_bleu_against_the_rest(outputs):
    expected = [
        sacrebleu.sentence_bleu(text, outputs[:index] + outputs[index + 1 :]).score
        for index, text in enumerate(outputs)
    ]
    assert plain.values("self_bleu", outputs)["self_bleu"] == pytest.approx(np.mean(expected))


@quick
@given(st.lists(texts(6), min_size=7, max_size=7), st.sampled_from(["distinct", "self_bleu"]))
def test_a_set_without_a_prompt_has_the_value_that_scoring_it_afresh_gives(outputs, spec):
    prompts = np.array([0, 0, 1, 2, 2, 2, 3])
    data = [found.data for _, found in plain.records(spec, outputs)]
    estimates = plain.parse(spec).estimate(Sample(data, prompts))
    for prompt in range(4):
        rest = [text for text, its in zip(outputs, prompts, strict=True) if its != prompt]
        expected = list(plain.values(spec, rest).values())
        assert [each.left_out[prompt] for each in estimates] == pytest.approx(expected)


def test_repetition_is_counted_within_each_output_and_then_pooled():
    values = plain.values("repetition", ["a b a b a b", "a b c d"])
    rep2, rep3, rep4 = 3 / 8, 2 / 6, 1 / 4
    diversity = (1 - rep2) * (1 - rep3) * (1 - rep4)
    assert list(values.values()) == pytest.approx(100 * np.array([rep2, rep3, rep4, diversity]))


def test_chinese_is_counted_by_character():
    for spec in ("repetition", "distinct", "self_bleu", "length"):
        spaced = plain.values(spec, ["a b a b a b", "a b c new"])
        assert plain.values(spec, ["你好你好你好", "你好吗new"]) == spaced


def test_an_english_passage_that_quotes_a_chinese_name_is_counted_by_word():
    assert plain.values("length", ["we walked and " * 10 + "saw 天安门"]) == {"length": 32}


def test_too_little_text_gives_a_reason_and_no_number():
    repetition = plain.summaries("repetition", ["a b c", ""])
    assert repetition["rep3"].value == 0
    assert (repetition["diversity"].value, repetition["rep4"].reason) == (
        None,
        "no output has 4 words",
    )
    assert set(plain.values("distinct", ["", " "]).values()) == {None}
    assert "at least 2 outputs" in plain.summaries("self_bleu", ["a b"])["self_bleu"].reason


@pytest.mark.parametrize(
    ("text", "words", "share"),
    [
        ("The Cat sat.", ["cat", "dog"], 0.5),
        ("a catalog of bobcat", ["cat"], 0),
        ("a catalog of one cat", ["cat", "CAT", "dog"], 0.5),
        ("in New\nYork, with C++11", ["new york", "c++"], 1),
        ("我的iPhone手机壳", ["手机", "iphone"], 1),
        ("", ["cat"], 0),
    ],
)
def test_coverage_finds_whole_words_in_any_case(text, words, share):
    values = plain.values("coverage", [Item(text=text, required_words=words)])
    assert values == {"coverage": share, "full_coverage": share == 1}


def test_speed_is_all_tokens_over_the_time_that_they_took():
    timed = [(1.0, 10), (3.0, 70), (5.0, None), (None, 9)]
    found = plain.summaries("cost", [Item(text="", latency=s, tokens=n) for s, n in timed])
    assert (found["latency"].value, found["tokens_per_second"].value) == (3, 20)
    assert (found["latency"].n, found["latency"].undefined) == (3, 1)
