"""Whether an output stays on its prompt's subject (Su et al. 2022)."""

from collections.abc import Sequence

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


class Coherence(ModelMetric, SummedMetric):
    """The mean cosine between the sentence embeddings of a prompt and its output."""

    name = "coherence"
    scores = (Score("coherence", Direction.HIGHER, -1, 1),)
    needs = ("prompt", "text")
    kind = Kind.SENTENCE_ENCODER

    model: ScorerName = "minilm"

    def count_all(self, items: Sequence[Item], scorers: Scorers) -> list[Numbers]:
        pairs = [(item.prompt, item.text) for item in items]
        return [[cosine] for cosine in scorers.sentence_encoder(self.scorer).cosines(pairs)]
