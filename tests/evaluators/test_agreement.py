"""Agreement against published values, and against its formulas written out plainly."""

import itertools
import random
from collections import Counter

import numpy as np
import pytest
from scipy import stats

from steerline_evaluators.stats import means, rated, raters
from steerline_evaluators.stats.agreement import agreement
from steerline_evaluators.stats.ratings import Ratings

# Krippendorff, Computing Krippendorff's Alpha-Reliability (2011). A row is a rater.
K1 = "123321412... 1233224125.3 .3332342251. 12332441251."
# Wikipedia's examples of alpha, and of Fleiss' kappa as counts for five categories.
K2 = ".....34121133.3 1.213343....... ..21344.21133.4"
F1 = [
    *[(0, 0, 0, 0, 14), (0, 2, 6, 4, 2), (0, 0, 3, 5, 6), (0, 3, 9, 2, 0), (2, 2, 8, 1, 1)],
    *[(7, 7, 0, 0, 0), (3, 2, 6, 3, 0), (2, 5, 3, 2, 2), (6, 5, 2, 1, 0), (0, 2, 2, 3, 7)],
]
# Fleiss (1971): six diagnoses of each of 30 patients.
F2 = """444444 222555 233335 555555 222444 113333 333355 113334 114444 555555
        144444 124444 222333 144444 224445 333335 111455 111112 224444 133555
        555555 244444 224555 114444 144445 222224 111155 224444 133333 555555"""


def ratings_of(items, prompts=None, ordered=True) -> Ratings:
    """From each item's scores, by rater. A dot is missing."""
    cells = [(i, r, s) for i, row in enumerate(items) for r, s in enumerate(row) if s != "."]
    numbers, by, scores = np.array(cells, float).reshape(-1, 3).T
    numbers = numbers.astype(int)
    shared = numbers if prompts is None else np.array(prompts)[numbers]
    return Ratings(numbers, by.astype(int), scores, shared, ordered)


def values(found):
    return [each.value for each in (found.alpha_nominal, found.alpha_ordinal, found.alpha_interval)]


@pytest.mark.parametrize(
    ("table", "expected"),
    [(K1, [0.743421, 0.815388, 0.849107]), (K2, [0.691358, 0.806721, 0.810845])],
)
def test_alpha_has_its_published_values(table, expected):
    found = agreement(ratings_of(list(zip(*table.split(), strict=True))))
    assert values(found) == pytest.approx(expected, abs=1e-6)


def test_kappa_has_its_published_values():
    first = agreement(ratings_of([np.repeat(range(5), counts).tolist() for counts in F1]))
    assert first.fleiss_kappa.value == pytest.approx(0.209931, abs=1e-6)
    assert first.raw_agreement.value == pytest.approx(0.378022, abs=1e-6)
    second = agreement(ratings_of(F2.split(), ordered=False))
    assert second.fleiss_kappa.value == pytest.approx(0.4302445, abs=1e-7)
    assert second.fleiss_kappa[1:3] == pytest.approx((0.31, 0.53), abs=0.015)
    assert second.alpha_nominal.value == pytest.approx(0.433410, abs=1e-6)
    assert (second.alpha_ordinal.value, second.alpha_interval.value) == (None, None)


@pytest.mark.parametrize(
    ("items", "reason"),
    [(["333", "33", "1"], "all equal"), (["1.", ".2", "3."], "rated twice"), ([], "rated twice")],
)
def test_an_undefined_value_has_a_reason(items, reason):
    for statistic in agreement(ratings_of(items))[:4]:
        assert statistic[:3] == (None, None, None)
        assert reason in statistic.reason


def test_one_dissent_among_equal_ratings_gives_zero():
    found = agreement(ratings_of(["33"] * 10 + ["31"]))
    assert values(found) == pytest.approx([0, 0, 0], abs=1e-12)
    assert found.raw_agreement.value == pytest.approx(10 / 11)
    assert "of 2000 resamples were undefined" in found.alpha_ordinal.reason


def test_kappa_takes_the_complete_items_and_one_late_rating_does_not_change_which():
    found = agreement(ratings_of([*F2.split(), "12", "1", "1234555"]))
    assert (found.fleiss_rater_count, found.fleiss_excluded_count) == (6, 3)
    assert found.fleiss_kappa.value == pytest.approx(0.4302445)


def plain_alphas(items):
    items = [scores for scores in items if len(scores) > 1]
    pooled = [score for scores in items for score in scores]
    totals = Counter(pooled)
    rank = {c: sum(n for k, n in totals.items() if k <= c) - totals[c] / 2 for c in totals}

    def alpha(distance):
        def total(scores):
            return sum(itertools.starmap(distance, itertools.permutations(scores, 2)))

        within = sum(total(scores) / (len(scores) - 1) for scores in items)
        return 1 - (len(pooled) - 1) * within / total(pooled)

    squares = (lambda c, k: (rank[c] - rank[k]) ** 2), (lambda c, k: (c - k) ** 2)
    return list(map(alpha, (lambda c, k: c != k, *squares)))


@pytest.mark.parametrize("seed", range(12))
def test_alpha_follows_its_definition_in_any_order_and_at_any_offset(seed):
    rng = random.Random(seed)
    points = [rng.randrange(-40, 40) / 4 for _ in range(rng.randint(3, 30))]
    items = [rng.choices(points, k=rng.randint(1, 6)) for _ in range(25)]
    found = agreement(ratings_of(items), resamples=50)
    assert values(found) == pytest.approx(plain_alphas(items))
    moved = [[score + 1e9 for score in scores] for scores in rng.sample(items, len(items))]
    again = agreement(ratings_of(moved), resamples=50)
    assert again.alpha_interval[:3] == pytest.approx(found.alpha_interval[:3])


def simulated(rng, items):
    """Three raters see one quality through noise, on a scale of five."""
    seen = rng.normal(size=(items, 1)) + rng.normal(0, 0.8, (items, 3))
    return np.clip(np.round(3 + seen), 1, 5).tolist()


def test_the_interval_covers_the_true_alpha():
    rng = np.random.default_rng(0)
    truth = agreement(ratings_of(simulated(rng, 50_000)), resamples=20).alpha_ordinal.value
    trials = [agreement(ratings_of(simulated(rng, 120)), 300).alpha_ordinal for _ in range(200)]
    assert 0.9 <= np.mean([each.low <= truth <= each.high for each in trials]) <= 0.99


def test_copies_of_an_item_under_one_prompt_do_not_narrow_the_interval():
    items = simulated(np.random.default_rng(1), 100)
    alone, shared, apart = (
        agreement(each).alpha_ordinal
        for each in (
            ratings_of(items),
            ratings_of(items * 16, [*range(100)] * 16),
            ratings_of(items * 16),
        )
    )
    assert shared.high - shared.low == pytest.approx(alone.high - alone.low, rel=0.05)
    assert apart.high - apart.low == pytest.approx((alone.high - alone.low) / 4, rel=0.15)


def test_a_raters_bias_and_agreement_are_against_the_others_on_the_same_items():
    ratings = ratings_of(["334", "225", "111", "5..", "...2"])
    first, _, generous, lonely = raters.standings(ratings)
    assert (first.rating_count, first.bias.value) == (4, pytest.approx(-2 / 3))
    assert (generous.bias.value, generous.agreement.value) == pytest.approx((4 / 3, 1 / 3))
    assert (lonely.bias.value, lonely.bias.reason) == (None, "nobody else rated their items")
    disputed = [(ratings.items[d.ratings[0]], d.spread) for d in raters.disputes(ratings, 9)]
    assert disputed == [(1, pytest.approx(3**0.5)), (0, pytest.approx(3**-0.5))]


def test_correlations_equal_scipys():
    rng = np.random.default_rng(2)
    x = rng.normal(size=300)
    y, prompts = np.round(x + rng.normal(size=300)), np.arange(300)
    expected = stats.pearsonr(x, y)
    assert means.pearson(x, y, prompts)[:3] == pytest.approx(
        (expected.statistic, *expected.confidence_interval()), abs=0.015
    )
    assert means.spearman(x, y, prompts).value == pytest.approx(stats.spearmanr(x, y).statistic)
    assert means.pearson(x, np.ones(300), prompts).value is None


def test_a_difference_is_a_paired_t_test_however_many_rate_each_output():
    rng, prompts = np.random.default_rng(3), np.arange(40)
    ours, theirs = rng.integers(1, 6, (2, 40)).astype(float)
    many = np.repeat(prompts, 5)
    variant = rated.by_output(many, ours[many], many)
    found = rated.difference(variant, rated.Outputs(theirs[:30], prompts[:30]), 1)
    expected = stats.ttest_rel(ours[:30], theirs[:30])
    assert (found.prompt_count, found.p_value) == (30, pytest.approx(expected.pvalue))
    assert found.statistic[1:3] == pytest.approx(expected.confidence_interval())


def test_winning_every_pair_has_the_exact_binomial_interval():
    found, expected = (
        rated.win_rate(rated.Outputs(np.ones(8), np.arange(8)), 1),
        stats.binomtest(8, 8),
    )
    assert found.statistic[1:3] == pytest.approx(expected.proportion_ci())
    assert found.p_value == pytest.approx(expected.pvalue)
