"""BERTScore (Zhang et al. 2020)."""

from collections.abc import Iterator, Sequence

import numpy as np

from steerline_evaluators.config import Kind
from steerline_evaluators.items import Item
from steerline_evaluators.metrics.base import (
    Direction,
    ModelMetric,
    Numbers,
    Score,
    ScorerName,
    SummedMetric,
)
from steerline_evaluators.scorers.pool import Scorers
from steerline_evaluators.stats.jackknife import Floats

_NO_BASELINE = "the scorer has no baseline for unrelated texts"


class BertScore(ModelMetric, SummedMetric):
    """Mean BERTScore against each output's best reference. Rescaled, unrelated texts score 0."""

    name = "bertscore"
    scores = (
        Score("bertscore", Direction.HIGHER, -1, 1),
        Score("bertscore_precision", Direction.HIGHER, -1, 1),
        Score("bertscore_recall", Direction.HIGHER, -1, 1),
        Score("bertscore_rescaled", Direction.HIGHER, highest=1, undefined=_NO_BASELINE),
    )
    needs = ("references",)
    kind = Kind.TOKEN_ENCODER

    model: ScorerName = "roberta-large"

    def count_all(self, items: Sequence[Item], scorers: Scorers) -> Iterator[Numbers]:
        comparisons = [(item.text, item.references) for item in items]
        for pairs in scorers.token_encoder(self.scorer).match(comparisons):
            f1 = max(2 * p * r / (p + r) if p + r else 0.0 for p, r in pairs)
            yield np.minimum([f1, *np.max(pairs, 0)], 1)

    def values(self, sums: Floats, outputs: Floats) -> list[Floats]:
        means = sums / outputs
        baseline = np.nan if self.scorer.baseline is None else self.scorer.baseline
        return [*means, (means[0] - baseline) / (1 - baseline)]
