"""The fluency of generated text, as a separate language model sees it."""

from collections.abc import Iterator, Sequence

import numpy as np
from pydantic import Field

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
from steerline_evaluators.stats.jackknife import Floats


class Perplexity(ModelMetric, SummedMetric):
    """Perplexity over all the outputs' tokens. Repetition lowers it, so read it beside rep-n."""

    name = "perplexity"
    scores = (Score("perplexity", Direction.LOWER, 1, logarithmic=True),)
    needs = ("text",)
    reads = ("prompt",)
    kind = Kind.LANGUAGE_MODEL

    model: ScorerName = "gpt2-large"
    after_prompt: bool = Field(
        True, description="Whether the scorer reads the prompt first. The prompt is never scored."
    )

    def judged(self, item: Item) -> tuple[str, str]:
        return item.prompt if self.after_prompt else "", item.text

    def count_all(self, items: Sequence[Item], scorers: Scorers) -> Iterator[Numbers | Undefined]:
        for reading in scorers.language_model(self.scorer).read(list(map(self.judged, items))):
            size = len(reading.tokens)
            yield [-reading.log_probs.sum(), size] if size else NO_TOKENS

    def values(self, sums: Floats, outputs: Floats) -> list[Floats]:
        surprise, tokens = sums
        return [np.exp(surprise / tokens)]
