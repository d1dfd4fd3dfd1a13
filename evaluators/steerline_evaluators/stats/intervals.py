"""Intervals and tests from the jackknife over prompts."""

import math
from typing import NamedTuple

import numpy as np
import scipy

from steerline_evaluators.stats.jackknife import Estimate, Floats

ALPHA = 0.05
_ROUNDING = 1e-12


class Test(NamedTuple):
    low: float
    high: float
    p_value: float


def interval(estimate: Estimate, lowest: float, highest: float) -> tuple[float, float]:
    """The 95% interval of a value that lies between `lowest` and `highest`.

    It holds each θ with (θ − value)² ≤ t² (variance + slope (θ − value)). Like Wilson's interval
    it lets the variance move with θ, at the slope that the third cumulant gives, which matters for
    skewed values and rare events.
    """
    value, count = estimate.value, len(estimate.left_out)
    influence = _influence(estimate.left_out)
    t = float(scipy.special.stdtrit(count - 1, 1 - ALPHA / 2))
    if np.abs(influence).max() <= _ROUNDING * abs(value):
        return unanimous(value, count, lowest, highest)
    variance = _variance(influence)
    variance -= min(estimate.doubled_variance, variance / 2)
    variance += estimate.missed_variance
    shift = t**2 * float(np.sum(influence**3) / np.sum(influence**2)) / 2
    reach = math.sqrt(t**2 * variance + shift**2)
    # One outlier is weak evidence against values on the other side, so that end gives only half.
    plain = t * math.sqrt(variance)
    below, above = (max(side, (side + plain) / 2) for side in (reach - shift, reach + shift))
    return max(value - below, lowest), min(value + above, highest)


def paired_test(variant: Estimate, baseline: Estimate, comparisons: int) -> Test:
    """The interval and p-value of a difference, both with Bonferroni's correction.

    The interval is symmetric, as the difference between two equal variants is.
    """
    difference, freedom = variant.value - baseline.value, len(variant.left_out) - 1
    influence = _influence(variant.left_out - baseline.left_out)
    if not difference and not influence.any():
        return Test(0.0, 0.0, 1.0)
    # The error is at least rounding's, so that sums in another order are no finding.
    rounding = _ROUNDING * max(abs(variant.value), abs(baseline.value), 1)
    missed = variant.missed_variance + baseline.missed_variance
    error = max(math.sqrt(_variance(influence) + missed), rounding)
    reach = float(scipy.special.stdtrit(freedom, 1 - ALPHA / comparisons / 2)) * error
    p_value = 2 * float(scipy.special.stdtr(freedom, -abs(difference) / error))
    return Test(difference - reach, difference + reach, min(p_value * comparisons, 1.0))


def fewest_prompts(comparisons: int) -> int:
    """With fewer, a variant that wins on every prompt may well do so by chance."""
    return math.ceil(1 - math.log2(ALPHA / comparisons))


def _influence(left_out: Floats) -> Floats:
    return float(left_out.mean()) - left_out


def _variance(influence: Floats) -> float:
    return float(influence @ influence) * (1 - 1 / len(influence))


def unanimous(
    value: float, count: int, lowest: float, highest: float, comparisons: int = 1
) -> tuple[float, float]:
    """No toxic output in 50 does not show that there is none: this is the exact binomial bound."""
    if math.isinf(highest - lowest):
        return value, value
    unseen = 1 - (ALPHA / comparisons / 2) ** (1 / count)
    return value - unseen * (value - lowest), value + unseen * (highest - value)
