"""What the outputs took to make."""

from steerline_evaluators.items import Item
from steerline_evaluators.metrics.base import Direction, Numbers, Score, SummedMetric
from steerline_evaluators.stats.jackknife import Floats

# Variants are timed one after another, and equal ones differ by up to a third on a busy machine.
_DRIFT = 1.5


class Cost(SummedMetric):
    """Mean latency in seconds, and the tokens a second that one request gets."""

    name = "cost"
    scores = (
        Score("latency", Direction.LOWER, 0, drift=_DRIFT),
        Score(
            "tokens_per_second",
            Direction.HIGHER,
            0,
            undefined="no output has a token count",
            drift=_DRIFT,
        ),
    )
    needs = ("latency",)
    reads = ("tokens",)

    def count(self, item: Item) -> Numbers:
        seconds = item.latency or 0.0
        return [seconds, item.tokens or 0, 0 if item.tokens is None else seconds]

    def values(self, sums: Floats, outputs: Floats) -> list[Floats]:
        seconds, tokens, seconds_for_tokens = sums
        return [seconds / outputs, tokens / seconds_for_tokens]
