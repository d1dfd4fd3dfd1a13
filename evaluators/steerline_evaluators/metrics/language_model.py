"""A language model's quality on held-out text (Welleck et al. 2020; Su et al. 2022)."""

from collections.abc import Iterator, Sequence

import numpy as np

from steerline_evaluators.config import Kind
from steerline_evaluators.items import Item, Undefined
from steerline_evaluators.metrics.base import (
    NO_TOKENS,
    Direction,
    ModelMetric,
    Numbers,
    Score,
    ScorerName,
    SummedMetric,
)
from steerline_evaluators.scorers.pool import Scorers
from steerline_evaluators.stats.jackknife import Floats, Integers

_LOOKBACKS = (16, 32, 128, 512)


class LanguageModelQuality(ModelMetric, SummedMetric):
    """Judges the model and not the texts: how well it predicts them, how often it predicts a
    recent token, and how far apart its token states lie."""

    name = "language_model"
    scores = (
        Score("lm_perplexity", Direction.LOWER, 1, logarithmic=True),
        Score("accuracy", Direction.HIGHER, 0, 1),
        Score("rep", Direction.LOWER, 0, 1),
        Score("wrep", Direction.LOWER, 0, 1),
        Score("isotropy", Direction.HIGHER, 0, 2, "no text has two tokens"),
    )
    needs = ("text",)
    kind = Kind.LANGUAGE_MODEL

    model: ScorerName = "gpt2"

    def count_all(self, items: Sequence[Item], scorers: Scorers) -> Iterator[Numbers | Undefined]:
        readings = scorers.language_model(self.scorer).read([("", item.text) for item in items])
        for tokens, log_probs, predictions, cosine_sum in readings:
            size, wrong = len(tokens), predictions != tokens
            repeats = (_distances(tokens, predictions)[:, None] <= _LOOKBACKS).mean(1)
            by_token = [-log_probs.sum(), size - wrong.sum(), repeats.sum(), repeats[wrong].sum()]
            yield [*by_token, size, cosine_sum, size * (size - 1)] if size else NO_TOKENS

    def values(self, sums: Floats, outputs: Floats) -> list[Floats]:
        surprise, *shares = sums[:4] / sums[4]
        return [np.exp(surprise), *shares, 1 - sums[5] / sums[6]]


def _distances(tokens: Integers, predictions: Integers) -> Floats:
    """How many places back each predicted token last stood in the text."""
    last_seen: dict[int, int] = {}
    distances = np.empty(len(tokens))
    for place, (token, predicted) in enumerate(zip(tokens, predictions, strict=True)):
        distances[place] = place - last_seen.get(predicted, -np.inf)
        last_seen[token] = place
    return distances
