"""ROUGE-1, ROUGE-2 and ROUGE-L (Lin 2004)."""

from functools import lru_cache

import numpy as np
from pydantic import Field
from rapidfuzz.distance import LCSseq

from steerline_evaluators.items import Item, Undefined
from steerline_evaluators.metrics.base import Direction, Numbers, Score, SummedMetric
from steerline_evaluators.stats.jackknife import Floats
from steerline_evaluators.text.ngrams import Ngrams, word_keys
from steerline_evaluators.text.scripts import needs_accents
from steerline_evaluators.text.words import REMEMBERED_TEXTS, Letters, Words, bare_words


class Rouge(SummedMetric):
    """Mean ROUGE F1 against each output's best reference, without stemming."""

    name = "rouge"
    scores = (
        Score("rouge1", Direction.HIGHER, 0, 1),
        Score("rouge2", Direction.HIGHER, 0, 1, "no reference has two words"),
        Score("rougeL", Direction.HIGHER, 0, 1),
    )
    needs = ("references",)

    letters: Letters = Field(
        "auto",
        description="ascii keeps a-z and 0-9, as rouge-score does; auto adds Chinese and every "
        "other script, and accented letters where the references are not English; unicode always "
        "keeps those.",
    )

    def count(self, item: Item) -> Numbers | Undefined:
        # The references decide, so that every variant's text is read in the same way.
        is_accented = self.letters == "auto" and needs_accents(" ".join(item.references))
        letters: Letters = "unicode" if is_accented else self.letters
        words, ngrams = _read(item.text, letters)
        best, longest = np.zeros(3), 0
        for reference in item.references:
            their_words, their_ngrams = _read(reference, letters)
            shared = np.append(
                ngrams.matches([their_ngrams]), LCSseq.similarity(words, their_words)
            )
            sizes = (ngrams.totals + their_ngrams.totals)[[0, 1, 0]]
            best = np.maximum(best, 2 * shared / np.maximum(sizes, 1))
            longest = max(longest, len(their_words))
        return [*best, longest > 1] if longest else Undefined("the references have no words")

    def values(self, sums: Floats, outputs: Floats) -> list[Floats]:
        unigrams, bigrams, subsequence, has_bigrams = sums / outputs
        return [unigrams, np.where(has_bigrams > 0, bigrams, np.nan), subsequence]


@lru_cache(REMEMBERED_TEXTS)
def _read(text: str, letters: Letters) -> tuple[Words, Ngrams]:
    words = bare_words(text, letters)
    return words, Ngrams(word_keys(words), 2)
