"""Distinct-1, 2 and 3 (Li et al. 2016)."""

from collections.abc import Iterable, Sequence

import numpy as np

from steerline_evaluators.items import Item
from steerline_evaluators.metrics.base import Direction, Metric, Score
from steerline_evaluators.scorers.pool import Scorers
from steerline_evaluators.stats.jackknife import Estimate, Integers, Sample
from steerline_evaluators.stats.pairs import pair_variance
from steerline_evaluators.text.corpus import Corpus, pack
from steerline_evaluators.text.ngrams import run_starts, runs_of
from steerline_evaluators.text.words import words

_ORDERS = 3


class Distinct(Metric):
    """Distinct n-grams over all n-grams, in all outputs together. It falls as a set grows."""

    name = "distinct"
    scores = tuple(
        Score(f"distinct{n}", Direction.HIGHER, 0, 1, f"no output has a {n}-gram")
        for n in range(1, _ORDERS + 1)
    )
    depends_on_size = True

    def measure(self, items: Sequence[Item], scorers: Scorers) -> Iterable[bytes]:
        return (pack(words(item.text)) for item in items)

    @np.errstate(all="ignore")
    def estimate(self, sample: Sample) -> list[Estimate]:
        corpus, prompts = Corpus(sample.data), sample.prompt_count
        distinct, private = np.zeros(_ORDERS), np.zeros((_ORDERS, prompts))
        pairs: list[list[Integers]] = [[] for _ in range(_ORDERS)]
        for order, keys, texts in corpus.ngrams(_ORDERS):
            is_new = run_starts(keys, sample.prompts[texts])
            holders = sample.prompts[texts[is_new]]
            starts, sizes = runs_of(run_starts(keys[is_new]))
            distinct[order] += len(starts)
            private[order] += np.bincount(holders[starts[sizes == 1]], minlength=prompts)
            pairs[order].append(holders[starts[sizes == 2] + [[0], [1]]])

        estimates = []
        for order, totals in enumerate(np.add.reduceat(corpus.totals(_ORDERS), sample.starts, 1)):
            total = totals.sum()
            left_out = (distinct[order] - private[order]) / (total - totals)
            first, second = np.hstack(pairs[order])
            doubled = pair_variance(first, second, np.ones(len(first)) / total, prompts)
            value = float(distinct[order] / total)
            estimates.append(Estimate(value, left_out, doubled_variance=doubled))
        return estimates
