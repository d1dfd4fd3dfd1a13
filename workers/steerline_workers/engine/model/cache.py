"""The key/value cache: one pool of slots, each of which holds one token in every layer.

A sequence is a list of slots in any order, so sequences share a past by naming the same slots.
"""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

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
    dtype: torch.dtype

    @property
    def bytes_per_slot(self) -> int:
        numbers = 2 * self.layers * self.key_heads * self.head_size
        return numbers * self.dtype.itemsize + self.state_size * torch.float32.itemsize


class Pool:
    """A vector for each head and slot. Each head's lie together, so a sequence reads in order."""

    def __init__(
        self, heads: int, slots: int, size: int, dtype: torch.dtype, device: torch.device
    ) -> None:
        self.heads, self.slots, self.size, self.device = heads, slots, size, device
        # Left empty, a page costs no memory until it is first written.
        self.by_head = torch.empty(heads, slots, size, dtype=dtype, device=device)
        self.by_head[:, PADDING_SLOT] = 0
        # Views cost as much as small products do, so each is made once.
        self._by_slot = self.by_head.transpose(0, 1)
        self.as_rows = self.by_head.view(-1, size)
        self.as_columns = self.as_rows.T

    def write(self, slots: Tensor, vectors: Tensor) -> None:
        """`vectors` is [slots, heads, size]."""
        self._by_slot.index_put_((slots,), vectors)

    def read(self, slots: Tensor) -> Tensor:
        return self.by_head.index_select(1, slots).transpose(0, 1)


class Cache:
    def __init__(self, geometry: Geometry, capacity: int, device: torch.device) -> None:
        self.geometry = geometry
        size = capacity + 1
        self.keys, self.values = (
            [
                Pool(geometry.key_heads, size, geometry.head_size, geometry.dtype, device)
                for _ in range(geometry.layers)
            ]
            for _ in range(2)
        )
        # A model's states point much the same way, so their cosines need all of float32.
        self.states = Pool(1, size, geometry.state_size, torch.float32, device)
        """The last layer's output at unit length, for the sequences that ask for it."""
        self.capacity = self.available = capacity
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
