"""How each rater stands to the rest, and the items on which raters differ most."""

from typing import NamedTuple

import numpy as np

from steerline_evaluators.stats.jackknife import Integers
from steerline_evaluators.stats.means import mean
from steerline_evaluators.stats.ratings import Ratings, Statistic

_ALONE = Statistic(reason="nobody else rated their items")
_NO_BIAS = Statistic(reason="labels have no mean")


class Standing(NamedTuple):
    rater: int
    rating_count: int
    bias: Statistic
    """Their score less the mean of the others on the same item."""
    agreement: Statistic
    """The share of the others' scores that equal theirs."""


class Dispute(NamedTuple):
    spread: float
    """On a scale, the standard deviation; otherwise, the share of pairs that differ."""
    ratings: Integers
    """The indices of the item's ratings."""


def standings(ratings: Ratings) -> list[Standing]:
    if not len(ratings.scores):
        return []
    others = np.maximum(ratings.item_sizes - 1, 1)
    sums = np.bincount(ratings.items, ratings.scores)[ratings.items]
    leads = ratings.scores - (sums - ratings.scores) / others
    shares = ratings.others_alike / others
    order = np.argsort(ratings.raters, kind="stable")
    found = []
    for own in np.split(order, np.flatnonzero(np.diff(ratings.raters[order])) + 1):
        bias = alike = _ALONE
        if len(shared := own[ratings.item_sizes[own] > 1]):
            prompts = ratings.prompts[shared]
            bias = mean(leads[shared], prompts) if ratings.ordered else _NO_BIAS
            alike = mean(shares[shared], prompts, 0, 1)
        found.append(Standing(int(ratings.raters[own[0]]), len(own), bias, alike))
    return found


def disputes(ratings: Ratings, most: int) -> list[Dispute]:
    """The widest first. An item on which all agree is never one."""
    items, sizes = ratings.items, ratings.item_sizes
    others = np.maximum(sizes - 1, 1)
    spreads = differing = np.bincount(items, (sizes - 1 - ratings.others_alike) / others / sizes)
    if ratings.ordered:
        deviations = ratings.scores - np.bincount(items, ratings.scores)[items] / sizes
        spreads = np.sqrt(np.bincount(items, deviations**2 / others)) * (differing > 0)
    # Rounded, so that the order of the ratings cannot decide between equals.
    widest = np.argsort(-spreads.round(9), kind="stable")[:most]
    return [Dispute(float(spreads[i]), np.flatnonzero(items == i)) for i in widest if spreads[i]]
