"""How many of the required words an output has."""

import regex

from steerline_evaluators.items import Item
from steerline_evaluators.metrics.base import Direction, Numbers, Score, SummedMetric
from steerline_evaluators.text.scripts import SPACED_LETTER

_is_letter = regex.compile(f"(?V1){SPACED_LETTER}").match


class Coverage(SummedMetric):
    """The share of required words in an output, as whole words in any case, and of outputs that
    have them all."""

    name = "coverage"
    scores = (
        Score("coverage", Direction.HIGHER, 0, 1),
        Score("full_coverage", Direction.HIGHER, 0, 1),
    )
    needs = ("required_words",)

    def count(self, item: Item) -> Numbers:
        text = _folded(item.text)
        found = [_has_whole(text, word) for word in set(map(_folded, item.required_words))]
        return [sum(found) / len(found), all(found)]


def _folded(text: str) -> str:
    return " ".join(text.casefold().split())


def _has_whole(text: str, word: str) -> bool:
    """Whether the word is there with no letter joined to it. Chinese characters join nothing."""
    start = -1
    while (start := text.find(word, start + 1)) >= 0:
        joined_before = start > 0 and _is_letter(word) and _is_letter(text, start - 1)
        joined_after = _is_letter(word[-1]) and _is_letter(text, start + len(word))
        if not joined_before and not joined_after:
            return True
    return False
