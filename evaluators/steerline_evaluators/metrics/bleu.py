"""BLEU (Papineni et al. 2002), with sacrebleu's tokens and smoothing."""

from functools import lru_cache
from typing import Literal

import numpy as np
from pydantic import Field

from steerline_evaluators.items import Item
from steerline_evaluators.metrics.base import Direction, Numbers, Score, SummedMetric
from steerline_evaluators.stats.jackknife import Floats
from steerline_evaluators.text.ngrams import MOST_ORDER, Ngrams, word_keys
from steerline_evaluators.text.scripts import needs_spaces
from steerline_evaluators.text.words import REMEMBERED_TEXTS, bleu_words

_TOO_SHORT = "no output has as many words as max_order; use chrf, or bleu:max_order=2"


class Bleu(SummedMetric):
    """Corpus BLEU against the references."""

    name = "bleu"
    scores = (Score("bleu", Direction.HIGHER, 0, 100, _TOO_SHORT),)
    needs = ("references",)

    tokenizer: Literal["auto", "13a", "zh"] = Field(
        "auto", description="auto is zh for a prompt with a Chinese or mixed reference, else 13a."
    )
    max_order: int = Field(4, ge=1, le=MOST_ORDER, description="The longest n-grams.")
    lowercase: bool = Field(False, description="Whether to ignore case.")

    def count(self, item: Item) -> Numbers:
        # The references decide, so that every variant's output is split the same way.
        chinese = self.tokenizer == "zh" or (
            self.tokenizer == "auto" and any(map(needs_spaces, item.references))
        )
        text, *references = (
            _ngrams(text.lower() if self.lowercase else text, chinese, self.max_order)
            for text in (item.text, *item.references)
        )
        lengths = sorted(reference.totals[0] for reference in references)
        closest = min(lengths, key=lambda length: abs(length - text.totals[0]))
        return [closest, *text.matches(references), *text.totals]

    def values(self, sums: Floats, outputs: Floats) -> list[Floats]:
        matches, totals = np.split(sums[1:], 2)
        return [np.where(totals[-1] > 0, bleu(matches, totals, sums[0]), np.nan)]

    def item_values(self, data: bytes) -> dict[str, float]:
        numbers = np.frombuffer(data)
        matches, totals = np.split(numbers[1:], 2)
        return {"bleu": float(bleu(matches, totals, numbers[0]))}


@np.errstate(all="ignore")
def bleu(matches: Floats, totals: Floats, reference_length: Floats) -> Floats:
    """BLEU from counts by order, over the orders that the text is long enough to have."""
    # The first order with no match is given half a match, the next a quarter, and so on.
    smoothed = np.where(matches > 0, matches, 0.5 ** np.cumsum(matches == 0, 0))
    precision = np.log(smoothed / totals).sum(0, where=totals > 0) / (totals > 0).sum(0)
    brevity = np.minimum(1 - reference_length / totals[0], 0)
    return np.where(matches[0] > 0, 100 * np.exp(brevity + precision), 0.0)


@lru_cache(REMEMBERED_TEXTS)
def _ngrams(text: str, chinese: bool, orders: int) -> Ngrams:
    return Ngrams(word_keys(bleu_words(text, chinese)), orders)
