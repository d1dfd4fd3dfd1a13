"""Means and correlations of values that share prompts, with intervals from the jackknife."""

import math
from collections.abc import Callable

import numpy as np

from steerline_evaluators.stats.intervals import interval
from steerline_evaluators.stats.jackknife import Estimate, Floats, Integers
from steerline_evaluators.stats.ratings import Statistic

_FEWEST_FOR_CORRELATION = 5
_TOO_FEW = Statistic(reason=f"it needs {_FEWEST_FOR_CORRELATION} outputs that have both values")

Correlate = Callable[[Floats, Floats, Integers], Statistic]


def mean_estimate(values: Floats, prompts: Integers) -> Estimate:
    return _from_means(lambda means: means[0], [values], prompts)


def mean(
    values: Floats, prompts: Integers, lowest: float = -math.inf, highest: float = math.inf
) -> Statistic:
    return _statistic(mean_estimate(values, prompts), lowest, highest)


def means_by(groups: Integers, values: Floats) -> tuple[Integers, Floats]:
    """The index of each group's first member, and the group's mean."""
    _, firsts, numbers = np.unique(groups, return_index=True, return_inverse=True)
    # Summed in rising order, so that equal sets of scores tie exactly when the means are ranked.
    rising = np.argsort(values)
    return firsts, np.bincount(numbers[rising], values[rising]) / np.bincount(numbers)


def pearson(x: Floats, y: Floats, prompts: Integers) -> Statistic:
    if len(x) < _FEWEST_FOR_CORRELATION:
        return _TOO_FEW
    if not (np.ptp(x) and np.ptp(y)):
        return Statistic(reason="one of the two values never varies")
    x, y = ((each - each.mean()) / each.std() for each in (x, y))

    def fisher_z(means: Floats) -> Floats:
        of_x, of_y, of_xx, of_yy, of_xy = means
        r = (of_xy - of_x * of_y) / np.sqrt((of_xx - of_x**2) * (of_yy - of_y**2))
        return np.asarray(np.arctanh(r))

    # Fisher's transform is near normal, and keeps the interval between −1 and 1.
    z = _statistic(_from_means(fisher_z, [x, y, x * x, y * y, x * y], prompts), -math.inf, math.inf)
    low, high = (None if end is None else math.tanh(end) for end in (z.low, z.high))
    return Statistic(float(np.clip(np.mean(x * y), -1, 1)), low, high, z.reason)


def spearman(x: Floats, y: Floats, prompts: Integers) -> Statistic:
    return pearson(_ranks(x), _ranks(y), prompts)


def of_pairs(correlate: Correlate, gaps: Floats, leads: Floats, prompts: Integers) -> Statistic:
    """For two differences between the sides of pairs. Which side comes first is an accident of
    storage, so each pair counts both ways round."""
    if len(gaps) < _FEWEST_FOR_CORRELATION:
        return _TOO_FEW
    return correlate(np.append(gaps, -gaps), np.append(leads, -leads), np.tile(prompts, 2))


def _ranks(values: Floats) -> Floats:
    _, which, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray(counts.cumsum() - counts / 2)[which]


def _from_means(
    formula: Callable[[Floats], Floats], columns: list[Floats], prompts: Integers
) -> Estimate:
    numbers = np.unique(prompts, return_inverse=True)[1]
    parts = np.array([*(np.bincount(numbers, each) for each in columns), np.bincount(numbers)])
    whole = parts.sum(1, keepdims=True)
    sums = np.hstack([whole, whole - parts])
    with np.errstate(all="ignore"):
        values = formula(sums[:-1] / sums[-1])
    return Estimate(float(values[0]), values[1:])


def _statistic(estimate: Estimate, lowest: float, highest: float) -> Statistic:
    if len(estimate.left_out) < 2 or not np.isfinite(estimate.left_out).all():
        return Statistic(estimate.value, reason="no interval: too few prompts differ")
    return Statistic(estimate.value, *interval(estimate, lowest, highest))
