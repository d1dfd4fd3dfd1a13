"""G1 to G3 are the figures of GrowthBook's own tests."""

import math

import numpy as np
import pytest
from scipy.stats import chisquare

from steerline_evaluators.stats import lift
from steerline_evaluators.stats.planning import Baseline, plan
from steerline_evaluators.stats.splitting import SRM_THRESHOLD, pick_arm, sample_ratio_p
from steerline_evaluators.stats.user_sums import WHOLE, tally

A, B = lift.mean(1396.87, 52377.9767, 3407), lift.mean(2422.7, 134698.29, 3461)


def published(*values):
    return pytest.approx(values, abs=1e-5)


def proportion(successes, users):
    rate = successes / users
    return lift.Rate(rate, rate * (1 - rate) / users, users)


def test_g1_relative():
    found = lift.relative_lift(A, B)
    expected = published(0.70732, 0.37879, -0.03526, 1.44989, 0.06191)
    assert (found.value, found.error, *lift.fixed_test(found)) == expected


def test_g1_absolute():
    found = lift.absolute_lift(A, B)
    expected = published(0.29, 0.12478, 0.04538, 0.53462, 0.02016)
    assert (found.value, found.error, *lift.fixed_test(found)) == expected


def test_g2_sequential():
    found = lift.relative_lift(lift.mean(1396.87, 52377.9767, 3000), B)
    expected = published(0.50336, 0.33341, -0.55844, 1.56516, 1)
    assert (found.value, found.error, *lift.sequential_test(found, 1000)) == expected


def test_g3_sequential_proportions():
    found = lift.relative_lift(proportion(1396, 3000), proportion(2422, 3461))
    low, high, _ = lift.sequential_test(found, 5000)
    assert (found.value, found.error, low, high) == published(0.50386, 0.03386, 0.40098, 0.60675)


def test_the_delta_method():
    users = enumerate(zip([2, 4, 4, 10], [0, 1, 2, 1], strict=True))
    (sums,) = tally(
        np.array([[user, 0, WHOLE, 0, *counts, 0, 0] for user, counts in users])
    ).values()
    assert lift.click_through(sums) == pytest.approx((0.2, 0.0088, 4))


def test_the_sequential_multiplier():
    assert round(lift.sequential_multiplier(5000, 5000), 3) == 3.035
    assert round(lift.sequential_multiplier(1_000_000, 5000), 2) == 3.66


@pytest.mark.parametrize("comparisons", [1, 3])
def test_an_interval_touches_zero_where_its_p_value_is_five_percent(comparisons):
    for test in (
        lambda found: lift.fixed_test(found, comparisons),
        lambda found: lift.sequential_test(found, 700, comparisons),
    ):
        reach = test(lift.Lift(0, 0.1, 2000, 50)).high
        assert test(lift.Lift(reach, 0.1, 2000, 50)).p_value == pytest.approx(0.05)


def test_sample_ratio_mismatch():
    passing, failing = (sample_ratio_p([5000, other], [1, 1]) for other in (5300, 5400))
    assert (passing, failing) == pytest.approx((0.00312, 0.0000877), rel=2e-3)
    assert failing < SRM_THRESHOLD < passing


def test_an_arm_without_weight_and_a_tiny_arm_raise_no_mismatch():
    assert sample_ratio_p([5000, 0, 5300], [1, 0, 1]) == sample_ratio_p([5000, 5300], [1, 1])
    assert sample_ratio_p([14, 2], [99, 1]) is None


def test_the_planner():
    found = plan(Baseline.of_ctr(0.03), 0.05, [1, 1])
    assert round(found.fixed_horizon_users / 2, -3) == 203_000
    assert round(found.sequential_cost, 1) == 1.9
    assert found.users < plan(Baseline.of_ctr(0.03), 0.05, [9, 1]).users
    assert plan(Baseline.of_ctr(0.01), 10, [1, 1]).users >= math.ceil(2 * 150 / 0.01)


def test_users_follow_the_weights_and_salts_are_independent():
    users = [str(number) for number in range(20_000)]
    first, second = (np.array([pick_arm(salt, user, [3, 1]) for user in users]) for salt in "ab")
    expected = np.array([9, 3, 3, 1]) / 16 * len(users)
    assert chisquare(np.bincount(2 * first + second), expected).pvalue > 0.01


def test_a_users_arm_never_changes_between_releases():
    # `printf 'salt\0user' | sha256sum` starts with ee.
    assert pick_arm("salt", "user", [1] * 256) == 0xEE
