"""chrF (Popović 2015), with sacrebleu's settings."""

from functools import lru_cache

import numpy as np

from steerline_evaluators.items import Item
from steerline_evaluators.metrics.base import Direction, Numbers, Score, SummedMetric
from steerline_evaluators.stats.jackknife import Floats
from steerline_evaluators.text.ngrams import Ngrams, character_keys
from steerline_evaluators.text.words import REMEMBERED_TEXTS

_ORDERS = 6
_BETA = 2


class Chrf(SummedMetric):
    """Corpus F2 of character n-grams up to 6, against each output's best reference."""

    name = "chrf"
    scores = (Score("chrf", Direction.HIGHER, 0, 100),)
    needs = ("references",)

    def count(self, item: Item) -> Numbers:
        text = _ngrams(item.text)
        by_reference = [
            np.hstack([text.matches([other]), text.totals * (other.totals > 0), other.totals])
            for other in map(_reference_ngrams, item.references)
        ]
        counts = np.array(by_reference, np.float64)
        return list(counts[_chrf(counts.T).argmax()])

    def values(self, sums: Floats, outputs: Floats) -> list[Floats]:
        return [_chrf(sums)]


@np.errstate(all="ignore")
def _chrf(counts: Floats) -> Floats:
    matches, written, expected = counts.reshape(3, _ORDERS, -1)
    usable = written > 0
    precision = (matches / written).sum(0, where=usable) / usable.sum(0)
    recall = (matches / expected).sum(0, where=usable) / usable.sum(0)
    score = (1 + _BETA**2) * precision * recall / (_BETA**2 * precision + recall)
    return np.where(matches[0] > 0, 100 * score, 0.0)


def _ngrams(text: str) -> Ngrams:
    return Ngrams(character_keys("".join(text.split())), _ORDERS)


_reference_ngrams = lru_cache(REMEMBERED_TEXTS)(_ngrams)
