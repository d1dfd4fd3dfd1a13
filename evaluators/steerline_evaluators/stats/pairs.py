"""What a value owes to pairs of prompts, as when two outputs alone share an n-gram."""

import numpy as np
from scipy.sparse import csr_array

from steerline_evaluators.stats.jackknife import Floats, Integers


def pair_variance(first: Integers, second: Integers, effects: Floats, prompts: int) -> float:
    """The second-order term of the value's variance (Efron and Stein 1981).

    Prompts `first[i]` and `second[i]` together move the value by `effects[i]`. What is due to
    either prompt alone is taken out, as in a two-way analysis of variance.
    """
    if prompts < 4:
        return 0.0
    places = np.minimum(first, second).astype(np.int32), np.maximum(first, second).astype(np.int32)
    table = csr_array((effects, places), shape=(prompts, prompts))
    by_prompt = table.sum(0) + table.sum(1)
    alone = (by_prompt @ by_prompt - 2 * effects.sum() ** 2 / (prompts - 1)) / (prompts - 2)
    return float(table.data @ table.data - alone)
