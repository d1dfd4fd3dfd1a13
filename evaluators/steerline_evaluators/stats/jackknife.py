"""A value with its leave-one-prompt-out replicates, which is all that an interval needs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]


@dataclass(frozen=True)
class Sample:
    """The stored statistics of a set of outputs."""

    data: Sequence[bytes]
    prompts: Integers
    """Each output's prompt, numbered from 0 without gaps, in rising order."""

    @property
    def prompt_count(self) -> int:
        return int(self.prompts[-1]) + 1

    @property
    def starts(self) -> Integers:
        """Where each prompt's outputs begin."""
        return np.flatnonzero(np.diff(self.prompts, prepend=-1))

    def rows(self, dtype: type[np.floating] = np.float64) -> Floats:
        """The statistics as a table, where all have the same size."""
        return np.frombuffer(b"".join(self.data), dtype).reshape(len(self.data), -1)


class Estimate(NamedTuple):
    value: float
    """NaN where it is undefined."""
    left_out: Floats
    """The value without each prompt in turn."""
    missed_variance: float = 0.0
    """Variance that does not come from the prompts, such as that of random seeds."""
    doubled_variance: float = 0.0
    """Variance that comes from pairs of prompts. Leaving out each of the two counts it twice."""
