"""Rates with the user as the unit, and the lift of one over another."""

import math
from typing import NamedTuple

import scipy  # It loads `special` on first use, which spares each command's start.

from steerline_evaluators.stats.intervals import ALPHA, Test
from steerline_evaluators.stats.user_sums import Sums


class Rate(NamedTuple):
    value: float
    variance: float
    """Of `value`, and not of one user."""
    users: int


class Lift(NamedTuple):
    value: float
    error: float
    users: int
    freedom: float
    """Welch's degrees of freedom."""


def click_through(sums: Sums) -> Rate:
    """By the delta method, since one user's impressions are not independent. Needs two users."""
    n, x, y = sums.users, sums.clicks, sums.impressions
    # Σ(xᵢ − R yᵢ)² times y², in whole numbers so that no spread gives exactly 0.
    spread = (
        sums.clicks_squared * y * y
        - 2 * sums.clicks_by_impressions * x * y
        + sums.impressions_squared * x * x
    )
    return Rate(x / y, spread * n / ((n - 1) * y**4), n)


def mean(total: float, squares: float, users: int) -> Rate:
    return Rate(total / users, (users * squares - total**2) / (users**2 * (users - 1)), users)


def absolute_lift(control: Rate, arm: Rate) -> Lift:
    variance = control.variance + arm.variance
    freedom = variance**2 / sum(rate.variance**2 / (rate.users - 1) for rate in (control, arm))
    return Lift(arm.value - control.value, math.sqrt(variance), control.users + arm.users, freedom)


def relative_lift(control: Rate, arm: Rate) -> Lift:
    ratio = arm.value / control.value
    error = math.sqrt(arm.variance + control.variance * ratio**2) / control.value
    return absolute_lift(control, arm)._replace(value=ratio - 1, error=error)


def fixed_test(lift: Lift, comparisons: int = 1) -> Test:
    """For one look, at a size that was fixed beforehand. Bonferroni's correction applies."""
    reach = fixed_multiplier(lift.freedom, comparisons) * lift.error
    p_value = 2 * float(scipy.special.stdtr(lift.freedom, -abs(lift.value) / lift.error))
    return Test(lift.value - reach, lift.value + reach, min(p_value * comparisons, 1.0))


def sequential_test(lift: Lift, planned_users: float, comparisons: int = 1) -> Test:
    """For any number of looks: the Gaussian-mixture confidence sequence that GrowthBook uses."""
    reach = sequential_multiplier(lift.users, planned_users, comparisons) * lift.error
    u = _information(lift.users, planned_users)
    p_value = math.sqrt(u) * math.exp(-((lift.value / lift.error) ** 2) * (u - 1) / (2 * u))
    return Test(lift.value - reach, lift.value + reach, min(p_value * comparisons, 1.0))


def fixed_multiplier(freedom: float, comparisons: int = 1) -> float:
    return float(scipy.special.stdtrit(freedom, 1 - ALPHA / comparisons / 2))


def sequential_multiplier(users: float, planned_users: float, comparisons: int = 1) -> float:
    """How many standard errors an interval reaches to each side."""
    u = _information(users, planned_users)
    return math.sqrt(2 * u / (u - 1) * math.log(math.sqrt(u) * comparisons / ALPHA))


def _information(users: float, planned_users: float) -> float:
    # The mixture is tuned for ALPHA however many comparisons share it, so that an interval leaves
    # out 0 exactly when its p-value is under ALPHA.
    return 1 + users / planned_users * (-2 * math.log(ALPHA) + math.log(1 - 2 * math.log(ALPHA)))
