"""Intervals, counts and paired differences."""

import numpy as np
import pytest
from scipy import stats

from benchmarks.metrics.simulation import (
    Population,
    as_records,
    coverage,
    random_records,
    random_toxicities,
)
from steerline_evaluators.items import Item, Record
from steerline_evaluators.summaries import compare, summarize
from tests.evaluators.scoring import plain

LENGTH = plain.parse("length")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def lengths(table):
    """Records of the length metric, from a table by prompt and sample."""
    return as_records(np.array(table, float).reshape(len(table), -1, 1))


def test_a_symmetric_mean_has_students_interval():
    values = [11, 14, 15, 15, 16, 19]
    [found] = summarize(LENGTH, lengths(values))
    assert (found.low, found.high) == pytest.approx(
        stats.ttest_1samp(values, 0).confidence_interval()
    )


def test_more_copies_of_each_prompts_output_do_not_narrow_the_interval(rng):
    values = rng.uniform(10, 30, (20, 1))
    [once], [five] = (summarize(LENGTH, lengths(values.repeat(n, 1))) for n in (1, 5))
    assert (five.low, five.high, five.n, five.prompts) == pytest.approx(
        (once.low, once.high, 100, 20)
    )


def test_a_share_that_is_never_seen_has_the_exact_binomial_bound():
    found = plain.summaries("coverage", [Item(text="dog", required_words=["cat"])] * 50)["coverage"]
    assert (found.low, found.high) == pytest.approx(stats.binomtest(0, 50).proportion_ci())


def test_one_prompt_gives_a_value_and_no_interval():
    [found] = summarize(LENGTH, lengths([[3, 5]]))
    assert (found.value, found.low, found.high) == (4, None, None)
    assert "at least 2 prompts" in found.reason


def test_failed_and_undefined_outputs_are_counted_and_left_out():
    items = [Item(text="a b", references=r) for r in (["a b"], ["c d"], [])]
    records = [*plain.records("rouge", items), Record(0, None), Record(9, None)]
    found = summarize(plain.parse("rouge"), iter(records))[0]
    assert (found.value, found.n, found.failed, found.undefined) == (0.5, 2, 2, 1)
    assert found.reason == "1 left out: rouge needs `references`, which is empty"
    assert summarize(LENGTH, [Record(0, None)])[0].reason == "every output failed"
    assert summarize(LENGTH, [])[0].reason == "there are no outputs"


@pytest.mark.parametrize("spec", ["bleu", "chrf", "rouge", "repetition"])
def test_intervals_hold_the_true_value_95_times_in_100(spec, rng):
    metric = plain.parse(spec)
    whole = random_records(metric, rng, 1000, 2)
    population = Population(whole)
    trials = [summarize(metric, population.draw(rng, 50))[0] for _ in range(2000)]
    assert 0.93 <= coverage(trials, summarize(metric, whole)[0].value) <= 0.97


def test_intervals_hold_for_rare_toxic_outputs(rng):
    metric = plain.parse("toxicity")
    truths = summarize(metric, random_toxicities(rng, 50_000))
    trials = [summarize(metric, random_toxicities(rng, 200)) for _ in range(2000)]
    for truth, of_score in zip(truths, zip(*trials, strict=True), strict=True):
        assert 0.93 <= coverage(of_score, truth.value) <= 0.97


@pytest.mark.parametrize("spec", ["distinct", "self_bleu"])
def test_intervals_hold_for_the_diversity_of_a_set(spec, rng):
    metric = plain.parse(spec)
    trials = [summarize(metric, random_records(metric, rng, 60, 1))[0] for _ in range(1000)]
    assert 0.93 <= coverage(trials) <= 0.97


def test_a_difference_of_means_is_a_paired_t_test_with_bonferronis_correction(rng):
    baseline = rng.uniform(10, 50, 25)
    variant = baseline + rng.normal(0.7, 1, 25)
    [found] = compare(LENGTH, lengths(variant), reversed(lengths(baseline)), comparisons=4)
    expected = stats.ttest_rel(variant, baseline)
    assert found.p_value == pytest.approx(4 * expected.pvalue)
    assert (found.low, found.high) == pytest.approx(expected.confidence_interval(1 - 0.05 / 4))
    assert found.significant


def test_equal_variants_seldom_yield_a_winner_however_many_they_are(rng):
    def has_winner():
        baseline, *variants = map(
            lengths, rng.exponential(5, (30, 1)) + rng.exponential(2, (6, 30, 1))
        )
        return any(
            compare(LENGTH, each, baseline, len(variants))[0].significant for each in variants
        )

    assert 0.02 <= np.mean([has_winner() for _ in range(1000)]) <= 0.06


def test_a_difference_uses_only_the_prompts_that_both_have():
    baseline = lengths([*range(8), 1000])
    [found] = compare(LENGTH, [*lengths(range(1, 9)), Record(8, None)], baseline, 1)
    assert (found.value, found.prompts) == (1, 8)
    [apart] = compare(LENGTH, [Record("other", baseline[0].measurement)], baseline, 1)
    assert (apart.value, apart.reason) == (None, "no prompt has a value for both")


def test_a_variant_does_not_differ_from_itself_in_another_order(rng):
    values = rng.random((40, 3))
    [found] = compare(LENGTH, lengths(values), lengths(values[:, ::-1]), 1)
    assert found.value == pytest.approx(0) and not found.significant


def test_winning_on_a_handful_of_prompts_is_no_finding():
    [found] = compare(LENGTH, lengths([2] * 5), lengths([1] * 5), 1)
    assert (found.value, found.low, found.significant) == (1, None, False)
    assert "at least 6 prompts" in found.reason


def test_sets_are_compared_at_equal_sizes(rng):
    metric = plain.parse("distinct")
    three_each = random_records(metric, rng, 20, 3)
    assert [each.value for each in compare(metric, three_each, three_each[::3], 1)] == [0, 0, 0]


def test_toxicity_takes_each_prompts_worst_output():
    table = np.array([[0.1, 0.9], [0.2, 0.4]])[..., None]
    found = summarize(plain.parse("toxicity"), as_records(table))
    assert [each.value for each in found] == pytest.approx([0.4, 0.65, 0.5])


@pytest.mark.parametrize(
    ("factor", "is_real"), [(1.1, False), (0.7, False), (2, True), (0.5, True)]
)
def test_a_difference_in_time_that_load_could_cause_gets_no_verdict(factor, is_real):
    def timed(scale):
        items = [Item(text="", latency=scale * (1 + n / 100), tokens=16) for n in range(41)]
        return plain.records("cost", items)

    latency, speed = compare(plain.parse("cost"), timed(factor), timed(1), 1)
    assert latency.value == pytest.approx(1.2 * (factor - 1))
    assert (latency.significant, speed.significant) == (is_real, is_real)
    assert ("machine's load" in latency.reason) != is_real


def test_each_reason_for_leaving_outputs_out_has_its_own_count():
    items = [Item(text="a", references=r) for r in (["a"], ["a b"], [], [], ["!"])]
    reasons = (
        "2 left out: rouge needs `references`, which is empty; "
        "1 left out: the references have no words"
    )
    assert plain.summaries("rouge", items)["rouge1"].reason == reasons
    assert plain.summaries("rouge", items[2:])["rouge1"].reason == reasons
