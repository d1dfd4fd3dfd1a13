"""How long the outputs are."""

from steerline_evaluators.items import Item
from steerline_evaluators.metrics.base import Direction, Numbers, Score, SummedMetric
from steerline_evaluators.text.words import words


class Length(SummedMetric):
    """Mean words in an output. A Chinese character is a word."""

    name = "length"
    scores = (Score("length", Direction.NEITHER, 0),)

    def count(self, item: Item) -> Numbers:
        return [len(words(item.text))]
