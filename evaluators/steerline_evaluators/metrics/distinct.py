"""Distinct-1, 2 and 3 (Li et al. 2016)."""

from collections.abc import Iterable, Sequence

import numpy as np

from steerline_evaluators.items import Item
from steerline_evaluators.metrics.base import Direction, Metric, Score
from steerline_evaluators.scorers.pool import Scorers
from steerline_evaluators.stats.jackknife import Estimate, Sample
from steerline_evaluators.stats.pairs import PairEffects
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
        pairs = [PairEffects(prompts) for _ in range(_ORDERS)]
        for order, keys, texts in corpus.ngrams(_ORDERS):
            is_new = run_starts(keys, sample.prompts[texts])
            holders = sample.prompts[texts[is_new]]
            starts, sizes = runs_of(run_starts(keys[is_new]))
            distinct[order] += len(starts)
            private[order] += np.bincount(holders[starts[sizes == 1]], minlength=prompts)
            two = starts[sizes == 2]
            pairs[order].add(holders[two], holders[two + 1], np.ones(len(two)))

        estimates = []
        for order, totals in enumerate(np.add.reduceat(corpus.totals(_ORDERS), sample.starts, 1)):
            total = totals.sum()
            left_out = (distinct[order] - private[order]) / (total - totals)
            doubled = float(pairs[order].variance() / total**2)
            value = float(distinct[order] / total)
            estimates.append(Estimate(value, left_out, doubled_variance=doubled))
        return estimates
