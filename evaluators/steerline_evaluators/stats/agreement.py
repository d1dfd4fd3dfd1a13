"""Krippendorff's alpha, Fleiss' kappa and raw agreement, with intervals from resampling prompts.

Items with the same scores are alike to every formula here, so the work is done once for each such
pattern, weighted by how often a resample holds it.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from steerline_evaluators.stats.intervals import ALPHA
from steerline_evaluators.stats.jackknife import Floats, Integers
from steerline_evaluators.stats.ratings import Ratings, Statistic

RESAMPLES = 2000
_SEED = 12345
_CELLS_AT_ONCE = 1 << 19
# A binomial draw costs about as much as this many uniform ones.
_BINOMIAL_COST = 12
_COMPLETE_SHARE = 0.1

_NO_ORDER = Statistic(reason="the scores are labels, which have no order")


class Agreement(NamedTuple):
    alpha_ordinal: Statistic
    alpha_nominal: Statistic
    alpha_interval: Statistic
    fleiss_kappa: Statistic
    raw_agreement: Statistic
    item_count: int
    fleiss_rater_count: int
    """Fleiss' kappa needs one number of ratings for all items, and takes those that have this."""
    fleiss_excluded_count: int


def agreement(ratings: Ratings, resamples: int = RESAMPLES) -> Agreement:
    item_count = len(np.unique(ratings.items))
    paired = ratings.item_sizes > 1
    if not paired.any():
        none = Statistic(reason="no item was rated twice")
        return Agreement(none, none, none, none, none, item_count, 0, item_count)
    scores, codes = np.unique(ratings.scores[paired], return_inverse=True)
    _, firsts, items = np.unique(ratings.items[paired], return_index=True, return_inverse=True)
    counts, pattern_of_item = _distinct_rows(_tally(items, codes))
    prompt_of_item = np.unique(ratings.prompts[paired][firsts], return_inverse=True)[1]
    kinds, kind_of_prompt = _distinct_rows(_tally(prompt_of_item, pattern_of_item))

    sizes = np.bincount(items)
    complete = _complete_size(sizes)
    formulas = _Formulas(counts, scores, complete)
    values = formulas(np.bincount(pattern_of_item).astype(float)[:, None])[:, 0]
    at_once = max(1, _CELLS_AT_ONCE // max(*counts.shape, kinds.shape[0]))
    draws = _draws(np.bincount(kind_of_prompt), resamples, at_once)
    resampled = np.hstack([formulas(_times(kinds.T, drawn)) for drawn in draws])
    ordinal, nominal, interval, kappa, raw = (
        _with_interval(value, others, len(kind_of_prompt))
        for value, others in zip(values, resampled, strict=True)
    )
    if not ratings.ordered:
        ordinal = interval = _NO_ORDER
    excluded = item_count - int(np.sum(sizes == complete))
    return Agreement(ordinal, nominal, interval, kappa, raw, item_count, complete, excluded)


class _Formulas:
    """`counts[u, c]` is how many raters gave the score `scores[c]` to an item of pattern u."""

    def __init__(self, counts: "csr_array[np.float64]", scores: Floats, complete: int) -> None:
        self._counts = counts
        self._sizes = _times(counts, np.ones(len(scores)))
        # Alpha is the same under any shift or stretch, and small numbers lose least to rounding.
        self._scores = ((scores - scores[0]) / (np.ptp(scores) or 1))[:, None]
        alike = _times(counts * counts, np.ones(len(scores)))
        self._agreement = (alike - self._sizes) / (self._sizes * (self._sizes - 1))
        self._is_complete = (self._sizes == complete).astype(float)
        self._complete_counts = csr_array(counts * self._is_complete[:, None])
        self._score_spread = self._spread(self._scores)

    def __call__(self, weights: Floats) -> Floats:
        """A row for each statistic, from a column of the patterns' weights for each resample."""
        totals = _times(self._counts.T, weights)
        n = totals.sum(0)
        ranks = totals.cumsum(0) - totals / 2

        def alpha(spread: Floats, places: Floats) -> Floats:
            centred = places - (totals * places).sum(0) / n
            expected = n * (totals * centred**2).sum(0)
            return np.asarray(1 - (n - 1) * (weights * spread).sum(0) / expected)

        with np.errstate(all="ignore"):
            differing = (self._sizes * (1 - self._agreement)) @ weights
            alphas = [
                alpha(self._spread(ranks), ranks),
                1 - (n - 1) * differing / (n**2 - (totals**2).sum(0)),
                alpha(self._score_spread, self._scores),
            ]
            varied = np.count_nonzero(totals, axis=0) > 1
            raw = self._agreement @ weights / weights.sum(0)
            return np.vstack([np.where(varied, alphas, np.nan), self._kappa(weights), raw])

    def _spread(self, places: Floats) -> Floats:
        """Half of each pattern's sum of squared distances between its ratings, over m − 1."""
        sizes = self._sizes[:, None]
        squares = sizes * _times(self._counts, places**2) - _times(self._counts, places) ** 2
        return np.asarray(squares / (sizes - 1))

    def _kappa(self, weights: Floats) -> Floats:
        totals = _times(self._complete_counts.T, weights)
        observed = (self._agreement * self._is_complete) @ weights / (self._is_complete @ weights)
        chance = (totals**2).sum(0) / totals.sum(0) ** 2
        return np.where(chance < 1, (observed - chance) / (1 - chance), np.nan)


def _complete_size(sizes: Integers) -> int:
    """The most ratings that a fair share of items has, so that one late rating does not decide."""
    items = np.bincount(sizes)
    return int(np.flatnonzero(items >= min(_COMPLETE_SHARE * len(sizes), items.max()))[-1])


def _times(sparse: Any, dense: Floats) -> Floats:
    return np.asarray(sparse @ dense)


def _tally(rows: Integers, columns: Integers) -> "csr_array[np.float64]":
    return csr_array((np.ones(len(rows)), (rows, columns)))


def _distinct_rows(table: "csr_array[np.float64]") -> tuple["csr_array[np.float64]", Integers]:
    """The distinct rows, in an order that the table's own does not change, and which each is."""
    table.sum_duplicates()
    cells = np.column_stack([table.indices, table.data]).astype(">i4").tobytes()
    ends = (table.indptr * 8).tolist()
    rows = [cells[start:end] for start, end in pairwise(ends)]
    numbers = {row: number for number, row in enumerate(sorted(set(rows)))}
    which = np.fromiter(map(numbers.__getitem__, rows), np.int64)
    return table[np.unique(which, return_index=True)[1]], which


def _draws(counts: Integers, resamples: int, at_once: int) -> Iterator[Floats]:
    """How often each kind of prompt is drawn, with a column for each resample."""
    rng, total = np.random.default_rng(_SEED), int(counts.sum())
    kinds = np.repeat(np.arange(len(counts)), counts)
    for start in range(0, resamples, at_once):
        size = min(at_once, resamples - start)
        if len(counts) * _BINOMIAL_COST < total:
            drawn = rng.multinomial(total, counts / total, size)
        else:
            picks = (kinds[rng.integers(total, size=total)] for _ in range(size))
            drawn = np.array([np.bincount(each, minlength=len(counts)) for each in picks])
        yield np.ascontiguousarray(drawn.T, float)


def _with_interval(value: float, resampled: Floats, prompts: int) -> Statistic:
    if np.isnan(value):
        return Statistic(reason="the ratings that it compares are all equal")
    defined = resampled[~np.isnan(resampled)]
    if prompts < 2 or not len(defined):
        return Statistic(float(value), reason="no interval: it needs 2 independent items")
    low, high = np.quantile(defined, [ALPHA / 2, 1 - ALPHA / 2]).tolist()
    undefined = len(resampled) - len(defined)
    reason = f"{undefined} of {len(resampled)} resamples were undefined" if undefined else None
    return Statistic(float(value), low, high, reason)
