"""Factual consistency with a source, by natural language inference."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from steerline_evaluators.config import Kind
from steerline_evaluators.items import Item, Undefined
from steerline_evaluators.metrics.base import (
    Direction,
    ModelMetric,
    Numbers,
    Score,
    ScorerName,
    SummedMetric,
)
from steerline_evaluators.scorers.pool import Scorers
from steerline_evaluators.text.sentences import sentences


class Consistency(ModelMetric, SummedMetric):
    """The mean probability that the source entails a sentence of the output."""

    name = "consistency"
    scores = (Score("consistency", Direction.HIGHER, 0, 1),)
    needs = ("source", "text")
    kind = Kind.NLI

    model: ScorerName = "deberta-nli"

    def count_all(self, items: Sequence[Item], scorers: Scorers) -> Iterator[Numbers | Undefined]:
        claims = [[(item.source, claim) for claim in sentences(item.text)] for item in items]
        pairs = [pair for its_claims in claims for pair in its_claims]
        support = dict(zip(pairs, scorers.entailment(self.scorer).support(pairs), strict=True))
        for its_claims in claims:
            if its_claims:
                yield [fmean(support[pair] for pair in its_claims)]
            else:
                yield Undefined("the output has no words")
