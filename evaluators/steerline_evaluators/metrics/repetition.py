"""rep-n and the diversity product (Su et al. 2022)."""

from steerline_evaluators.items import Item
from steerline_evaluators.metrics.base import Direction, Numbers, Score, SummedMetric
from steerline_evaluators.stats.jackknife import Floats
from steerline_evaluators.text.ngrams import Ngrams, word_keys
from steerline_evaluators.text.words import words


class Repetition(SummedMetric):
    """The percentage of n-grams that repeat within their own output, and the diversity product."""

    name = "repetition"
    scores = (
        *(Score(f"rep{n}", Direction.LOWER, 0, 100, f"no output has {n} words") for n in (2, 3, 4)),
        Score("diversity", Direction.HIGHER, 0, 100, "no output has 4 words"),
    )

    def count(self, item: Item) -> Numbers:
        ngrams = Ngrams(word_keys(words(item.text)), 4)
        return [*ngrams.repeats()[1:], *ngrams.totals[1:]]

    def values(self, sums: Floats, outputs: Floats) -> list[Floats]:
        repeated = sums[:3] / sums[3:]
        return [*100 * repeated, 100 * (1 - repeated).prod(0)]
