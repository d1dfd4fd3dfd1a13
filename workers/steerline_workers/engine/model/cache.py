"""The key/value cache: one pool of slots, each of which holds one token in every layer."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from steerline_workers.engine.model.reuse import KeptPrompts
from steerline_workers.engine.model.slots import Slots
from steerline_workers.engine.transfers import upload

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

    def __init__(self, by_head: Tensor) -> None:
        self.by_head, self.device = by_head, by_head.device
        self.heads, self.slots, self.size = by_head.shape
        self.by_head[:, PADDING_SLOT] = 0
        # Views cost as much as small products do, so each is made once.
        self._by_slot = self.by_head.transpose(0, 1)
        self.as_rows = self.by_head.view(-1, self.size)
        self.as_columns = self.as_rows.T
        self._array = self._by_slot.numpy() if by_head.is_cpu else None

    def write(self, slots: Tensor, vectors: Tensor) -> None:
        """`vectors` is [slots, heads, size]."""
        if self._array is None:
            self._by_slot.index_put_((slots,), vectors)
        else:
            # NumPy copies whole vectors, where torch copies one number at a time.
            self._array[slots.numpy()] = vectors.numpy()

    def read(self, slots: Tensor) -> Tensor:
        return self.by_head.index_select(1, slots).transpose(0, 1)


class Cache:
    def __init__(
        self, geometry: Geometry, capacity: int, device: torch.device, reuse_share: float = 0
    ) -> None:
        self.geometry = geometry
        size = capacity + 1
        shape = 2, geometry.layers, geometry.key_heads, size, geometry.head_size
        # Left empty, a page costs no memory until it is first written.
        self._whole = torch.empty(shape, dtype=geometry.dtype, device=device)
        self.keys, self.values = ([Pool(layer) for layer in side] for side in self._whole)
        # A model's states point much the same way, so their cosines need all of float32.
        self.states = Pool(torch.empty(1, size, geometry.state_size, device=device))
        """The last layer's output at unit length, for the sequences that ask for it."""
        self.capacity = self._free_count = capacity
        self._is_free = np.arange(size) != PADDING_SLOT
        self.kept = KeptPrompts(int(reuse_share * capacity))

    @property
    def available(self) -> int:
        """Kept prompts give way to any request."""
        return self._free_count + self.kept.slot_count

    @cached_property
    def inserted(self) -> tuple[Pool, Pool]:
        """The keys and values of one more layer, made when a controller first inserts a block."""
        geometry = self.geometry
        shape = 2, geometry.heads, self.capacity + 1, geometry.state_size // geometry.heads
        keys, values = self._whole.new_empty(shape)
        return Pool(keys), Pool(values)

    def reserve(self, count: int) -> Slots:
        """The lowest free slots, which keeps neighbours together and untouched pages untouched."""
        if count > self._free_count:
            self.release(self.kept.drop(count - self._free_count))
        in_use = self.capacity - self._free_count
        slots = np.flatnonzero(self._is_free[: in_use + count + 1])[:count].astype(np.int32)
        self._is_free[slots] = False
        self._free_count -= count
        return slots

    def fill(self, slots: Slots, vectors: Tensor) -> None:
        """`vectors` is [keys or values, layers, key heads, slots, head size]."""
        self._whole.index_copy_(3, upload(slots, vectors.device), vectors)

    def copy(self, source: Slots, target: Slots, *, with_states: bool) -> None:
        old, new = (upload(slots, self._whole.device) for slots in (source, target))
        # A layer at a time, so that what is on its way stays small.
        for pool in (*self.keys, *self.values, *[self.states] * with_states):
            pool.write(new, pool.read(old))

    def release(self, slots: Slots) -> None:
        self._is_free[slots] = True
        self._free_count += len(slots)
