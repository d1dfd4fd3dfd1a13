"""A sequence's places in the cache. Sequences share a past by naming the same slots."""

import numpy as np
from numpy.typing import NDArray

Slots = NDArray[np.int32]

NO_SLOTS: Slots = np.empty(0, np.int32)
