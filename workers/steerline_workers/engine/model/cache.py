"""The key/value cache: one pool of slots, each of which holds one token in every layer.

A sequence is a list of slots in any order, so sequences share a past by naming the same slots.
"""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

Slots = NDArray[np.int32]

NO_SLOTS: Slots = np.empty(0, np.int32)
# Holds zeros and is never reserved. It fills the unused places of a batch.
PADDING_SLOT = 0


@dataclass(frozen=True)
class Geometry:
    layers: int
    heads: int
    key_heads: int
    head_size: int
    state_size: int

    @property
    def bytes_per_slot(self) -> int:
        return 4 * (2 * self.layers * self.key_heads * self.head_size + self.state_size)


class Cache:
    def __init__(self, geometry: Geometry, budget: int, device: torch.device) -> None:
        self.geometry = geometry
        size = max(budget // geometry.bytes_per_slot, 1)

        def pool(heads: int, width: int) -> torch.Tensor:
            # Left empty, a page costs no memory until it is first written.
            slots = torch.empty(heads, size, width, device=device)
            slots[:, PADDING_SLOT] = 0
            return slots

        self.keys = [pool(geometry.key_heads, geometry.head_size) for _ in range(geometry.layers)]
        self.values = [pool(geometry.key_heads, geometry.head_size) for _ in range(geometry.layers)]
        self.states = pool(1, geometry.state_size)
        """The last layer's output at unit length, for the sequences that ask for it."""
        self.capacity = self.available = size - 1
        self._is_free = np.arange(size) != PADDING_SLOT

    def reserve(self, count: int) -> Slots:
        """The lowest free slots, which keeps neighbours together and untouched pages untouched."""
        in_use = self.capacity - self.available
        slots = np.flatnonzero(self._is_free[: in_use + count + 1])[:count].astype(np.int32)
        self._is_free[slots] = False
        self.available -= count
        return slots

    def release(self, slots: Slots) -> None:
        self._is_free[slots] = True
        self.available += len(slots)
