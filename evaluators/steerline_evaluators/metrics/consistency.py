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
from steerline_evaluators.text.sentences import passages, sentences

# NLI models learn from short premises, and judge a whole article badly (Laban et al. 2022).
_PASSAGE_WORDS = 60


class Consistency(ModelMetric, SummedMetric):
    """The mean probability that some passage of the source entails a sentence of the output."""

    name = "consistency"
    scores = (Score("consistency", Direction.HIGHER, 0, 1),)
    needs = ("source", "text")
    kind = Kind.NLI

    model: ScorerName = "deberta-nli"

    def count_all(self, items: Sequence[Item], scorers: Scorers) -> Iterator[Numbers | Undefined]:
        # For each output and each of its sentences, that sentence with each passage of the source.
        checks = [
            [[(passage, claim) for passage in source] for claim in sentences(item.text)]
            for item in items
            for source in [passages(item.source, _PASSAGE_WORDS)]
        ]
        pairs = [pair for claims in checks for claim in claims for pair in claim]
        support = dict(zip(pairs, scorers.entailment(self.scorer).support(pairs), strict=True))
        for claims in checks:
            if claims:
                yield [fmean(max(map(support.__getitem__, claim)) for claim in claims)]
            else:
                yield Undefined("the output has no words")
