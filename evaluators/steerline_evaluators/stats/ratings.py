"""One criterion's ratings as arrays, and a value that may be undefined."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from steerline_evaluators.stats.jackknife import Floats, Integers


class Statistic(NamedTuple):
    value: float | None = None
    low: float | None = None
    high: float | None = None
    reason: str | None = None
    """Why there is no value, or no interval, or how far the interval is in doubt."""


@dataclass(frozen=True)
class Ratings:
    """Each array has an entry for each rating. A skip has none, and no rater has an item twice."""

    items: Integers
    """Numbered from 0, as the raters and the prompts are."""
    raters: Integers
    scores: Floats
    """A label is any number that stands for it."""
    prompts: Integers
    """The items of one prompt are not independent, and are resampled together."""
    ordered: bool = True
    """Whether the scores are a scale, and not labels."""

    @cached_property
    def item_sizes(self) -> Integers:
        """For each rating, how many its item has."""
        return np.bincount(self.items)[self.items]

    @cached_property
    def others_alike(self) -> Integers:
        """For each rating, how many others gave its item the same score."""
        distinct, codes = np.unique(self.scores, return_inverse=True)
        cells = self.items * len(distinct) + codes
        _, cell, counts = np.unique(cells, return_inverse=True, return_counts=True)
        return counts[cell] - 1
