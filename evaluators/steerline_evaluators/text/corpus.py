"""All the n-grams of a set of texts, a slice at a time, so that memory stays small."""

from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np

from steerline_evaluators.stats.jackknife import Integers
from steerline_evaluators.text.ngrams import Keys, extended, scrambled

_SLICE_WORDS = 100_000
_MOST_SLICES = 128


def pack(words: Sequence[str]) -> bytes:
    return " ".join(words).encode("utf-8", "surrogatepass")


class Corpus:
    def __init__(self, packed_texts: Sequence[bytes]) -> None:
        vocabulary: defaultdict[bytes, int] = defaultdict(count().__next__)
        ids, ends = array("I"), []
        for text in packed_texts:
            ids.extend(map(vocabulary.__getitem__, text.split()))
            ends.append(len(ids))
        self._ids, self._ends = np.frombuffer(ids, np.uint32), np.array(ends)
        self.lengths: Integers = np.diff(self._ends, prepend=0)

    def totals(self, orders: int) -> Integers:
        """How many n-grams there are, by order and text."""
        return np.subtract(self.lengths, np.arange(orders)[:, None]).clip(0)

    def ngrams(self, orders: int) -> Iterator[tuple[int, Keys, Integers]]:
        """An order, from 0, with its n-grams' keys and their texts, sorted by key and then text.

        N-grams are sliced by their first word, so equal ones are always in the same slice.
        """
        slices = min(len(self._ids) // _SLICE_WORDS + 1, _MOST_SLICES)
        slice_of = (self._ids % slices).astype(np.uint8)
        for current in range(slices):
            starts = np.flatnonzero(slice_of == current)
            texts = self._ends.searchsorted(starts, "right")
            keys = np.zeros(len(starts), np.uint64)
            for order in range(orders):
                fits = starts + order < self._ends[texts]
                starts, texts = starts[fits], texts[fits]
                keys = extended(keys[fits], scrambled(self._ids[starts + order]))
                ranking = keys.argsort(kind="stable")
                yield order, keys[ranking], texts[ranking]
