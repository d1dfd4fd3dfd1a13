"""N-grams as 64-bit hashes, so that counting and matching them are array operations."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from steerline_evaluators.stats.jackknife import Integers

Keys = NDArray[np.uint64]

_ODD = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)
_ORDER_BITS = np.uint64(3)
_ORDER_MASK = np.uint64(7)
MOST_ORDER = 8


def word_keys(words: Sequence[str]) -> Keys:
    """Python's hashes, which hold within one process only: never store them."""
    return np.fromiter(map(hash, words), np.int64, len(words)).view(np.uint64)


def character_keys(text: str) -> Keys:
    return scrambled(np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32))


def scrambled(numbers: NDArray[np.uint32]) -> Keys:
    return _mix(numbers + _ODD)


def extended(keys: Keys, units: Keys) -> Keys:
    """The keys of n-grams that are one unit longer."""
    return _mix(keys) + units


def _mix(keys: Keys) -> Keys:
    keys = keys * _ODD
    return keys ^ (keys >> _HALF)


def repeat_numbers(is_first: NDArray[np.bool_]) -> Keys:
    """0 for the first member of each run, 1 for the second, and so on."""
    places = np.arange(len(is_first), dtype=np.uint64)
    return places - np.maximum.accumulate(places * is_first)


def run_starts(*columns: NDArray[np.integer]) -> NDArray[np.bool_]:
    """Marks the rows that differ from the row before."""
    is_first = np.zeros(len(columns[0]), np.bool_)
    is_first[:1] = True
    for column in columns:
        is_first[1:] |= column[1:] != column[:-1]
    return is_first


def runs_of(is_first: NDArray[np.bool_]) -> tuple[Integers, Integers]:
    """Where each run starts, and its size."""
    starts = np.flatnonzero(is_first)
    return starts, np.diff(starts, append=len(is_first))


class Ngrams:
    """A text's n-grams of orders 1 to `orders`.

    The second "the" has another key than the first, so clipped matches are a plain intersection.
    """

    def __init__(self, units: Keys, orders: int) -> None:
        by_order = [units]
        for offset in range(1, orders):
            by_order.append(extended(by_order[-1][:-1], units[offset:]))
        keys = np.concatenate([(keys << _ORDER_BITS) | n for n, keys in enumerate(by_order)])
        keys.sort()
        repeats = repeat_numbers(run_starts(keys))
        # Stays sorted, as hashes lie much further apart than a text is long.
        self._keys = keys + (repeats << _ORDER_BITS)
        self._is_repeat = repeats > 0
        self.totals: Integers = np.maximum(len(units) - np.arange(orders), 0)

    def matches(self, others: Iterable["Ngrams"]) -> Integers:
        """By order, how many n-grams are in one of the others, each at most as often as there."""
        found = np.zeros(len(self._keys), np.bool_)
        for other in others:
            if len(other._keys):
                places = other._keys.searchsorted(self._keys)
                found |= other._keys.take(places, mode="clip") == self._keys
        return self._by_order(found)

    def repeats(self) -> Integers:
        """By order, how many n-grams are not the first of their kind."""
        return self._by_order(self._is_repeat)

    def _by_order(self, chosen: NDArray[np.bool_]) -> Integers:
        orders = (self._keys[chosen] & _ORDER_MASK).view(np.int64)
        return np.bincount(orders, minlength=len(self.totals))
