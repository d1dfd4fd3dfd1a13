"""How many users an experiment needs."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import scipy

from steerline_evaluators.stats.lift import fixed_multiplier, sequential_multiplier
from steerline_evaluators.stats.splitting import shares
from steerline_evaluators.stats.verdicts import FEWEST_CLICKS


class Baseline(NamedTuple):
    """What is expected of the control."""

    value: float
    user_variance: float
    """The variance of `value`, times the number of users."""
    clicks_per_user: float

    @classmethod
    def of_ctr(cls, ctr: float) -> "Baseline":
        """With one impression a user."""
        return cls(ctr, ctr * (1 - ctr), ctr)


class Plan(NamedTuple):
    users: int
    fixed_horizon_users: int
    sequential_cost: float


def plan(baseline: Baseline, lift: float, weights: Sequence[float], power: float = 0.8) -> Plan:
    """Users in all arms, for the smallest arm to show `lift`. The control's weight is first."""
    control, *others = shares(weights)
    arm, comparisons, margin = min(others), len(others), float(scipy.special.ndtri(power))
    noise = baseline.user_variance / (baseline.value * lift) ** 2
    once = (fixed_multiplier(math.inf, comparisons) + margin) ** 2
    always = (sequential_multiplier(1, 1, comparisons) + margin) ** 2
    # The verdict is on the relative scale, whose error grows with the lift. The textbook size
    # leaves that out, and would miss its power.
    users = always * noise * ((1 + lift) / arm + (1 + lift) ** 2 / control)
    for_clicks = FEWEST_CLICKS / baseline.clicks_per_user / max(arm, control)
    textbook = once * noise * (1 / arm + 1 / control)
    return Plan(math.ceil(max(users, for_clicks)), math.ceil(textbook), always / once)
