"""What a value owes to pairs of prompts, as when two outputs alone share an n-gram."""

from array import array

import numpy as np

from steerline_evaluators.stats.jackknife import Floats, Integers


class PairEffects:
    """Holds millions of pairs, in 12 bytes each."""

    def __init__(self, prompts: int) -> None:
        self._prompts = prompts
        self._columns = [array(code) for code in "iif"]

    def add(self, first: Integers, second: Integers, effects: Floats) -> None:
        """Prompts `first[i]` and `second[i]` together move the value by `effects[i]`."""
        parts = np.minimum(first, second), np.maximum(first, second), effects
        for column, part in zip(self._columns, parts, strict=True):
            column.frombytes(part.astype(column.typecode).tobytes())

    def variance(self) -> float:
        """The second-order term of the value's variance (Efron and Stein 1981).

        What is due to either prompt alone is taken out, as in a two-way analysis of variance.
        """
        from scipy.sparse import csr_array

        if (count := self._prompts) < 4:
            return 0.0
        first, second, effects = map(np.asarray, self._columns)
        table = csr_array((effects, (first, second)), shape=(count, count))
        ones = np.ones(count, np.float32)
        by_prompt = (table @ ones + ones @ table).astype(np.float64)
        alone = (by_prompt @ by_prompt - by_prompt.sum() ** 2 / (2 * count - 2)) / (count - 2)
        return float(np.square(table.data).sum(dtype=np.float64) - alone)
