"""Products between queries and the cache slots that each of them sees."""

import warnings
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from steerline_workers.engine.model.cache import PADDING_SLOT, Slots

warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")

Bias = Callable[[Tensor], Tensor]
"""Maps distances from a query back to its keys, [queries, keys], to [queries, heads, keys]."""


class Lookup:
    """Which slots each query sees, padded to one width.

    Pools are [key heads, slots, size], queries are [queries, heads, size], and scores and
    weights are [queries, heads, width].
    """

    def __init__(self, seen: Sequence[Slots], heads: int, pool: Tensor) -> None:
        lengths = [len(slots) for slots in seen]
        width = max(*lengths, 1)
        table = np.full((len(seen), width), PADDING_SLOT, np.int32)
        for row, slots in zip(table, seen, strict=True):
            row[: len(slots)] = slots
        self.shape = (len(seen), heads, width)
        self._table = torch.from_numpy(table).to(pool.device)
        self._lengths = lengths
        self._offsets = torch.where(self._table == PADDING_SLOT, -torch.inf, 0.0)[:, None]

    def distances(self) -> Tensor:
        """How far each place lies before the last one that its query sees."""
        last = self._table.new_tensor(self._lengths)[:, None] - 1
        return last - torch.arange(self.shape[2], device=last.device)

    def add_bias(self, bias: Tensor) -> None:
        self._offsets = self._offsets + bias

    def scores(self, pool: Tensor, queries: Tensor, scale: float = 1.0) -> Tensor:
        """Scaled dot products plus the bias; -inf at the padding."""
        return self.dots(pool, queries) * scale + self._offsets

    def dots(self, pool: Tensor, queries: Tensor) -> Tensor:
        """Plain dot products; 0 at the padding."""
        return (self._by_key_head(pool, queries) @ self._gather(pool).mT).view(self.shape)

    def mix(self, pool: Tensor, weights: Tensor) -> Tensor:
        """Each query's weighted sum of what it sees."""
        return (self._by_key_head(pool, weights) @ self._gather(pool)).flatten(1, 2)

    def _gather(self, pool: Tensor) -> Tensor:
        return pool[:, self._table].transpose(0, 1)

    @staticmethod
    def _by_key_head(pool: Tensor, tensor: Tensor) -> Tensor:
        return torch.unflatten(tensor, 1, (len(pool), -1))


class InPlaceLookup(Lookup):
    """Reads the cache where it lies, through the CPU's sparse and embedding kernels.

    Copying each query's keys together would cost more than the attention itself. This is also
    about twice as fast as torch's fused attention is on keys that are already together.
    """

    def __init__(self, seen: Sequence[Slots], heads: int, pool: Tensor) -> None:
        super().__init__(seen, heads, pool)
        key_heads, size, _ = pool.shape
        count, _, width = self.shape
        starts = np.arange(heads, dtype=np.int32) // (heads // key_heads) * size
        self._places = torch.from_numpy((self._table.numpy()[:, None] + starts[:, None]).ravel())
        self._bounds = torch.arange(0, count * heads * width + 1, width, dtype=torch.int32)
        self._columns = key_heads * size

    def scores(self, pool: Tensor, queries: Tensor, scale: float = 1.0) -> Tensor:
        return self._sampled(self._with_offsets, pool, queries, scale)

    def dots(self, pool: Tensor, queries: Tensor) -> Tensor:
        return self._sampled(self._with_zeros, pool, queries, 1.0)

    def mix(self, pool: Tensor, weights: Tensor) -> Tensor:
        size = pool.shape[2]
        sums = torch.embedding_bag(
            pool.view(-1, size),
            self._places,
            self._bounds,
            False,
            0,
            False,
            weights.reshape(-1),
            True,
        )[0]
        return sums.view(self.shape[0], -1, size)

    @cached_property
    def _with_offsets(self) -> Tensor:
        return self._pattern(self._offsets)

    @cached_property
    def _with_zeros(self) -> Tensor:
        return self._pattern(torch.zeros_like(self._offsets))

    def _pattern(self, offsets: Tensor) -> Tensor:
        values = offsets.expand(self.shape).contiguous().view(-1)
        shape = (len(self._bounds) - 1, self._columns)
        return torch.sparse_csr_tensor(
            self._bounds, self._places, values, shape, check_invariants=False
        )

    def _sampled(self, pattern: Tensor, pool: Tensor, queries: Tensor, scale: float) -> Tensor:
        size = pool.shape[2]
        queries, keys = queries.reshape(-1, size), pool.view(-1, size).T
        sums: Tensor = torch.sparse.sampled_addmm(pattern, queries, keys, alpha=scale)
        return sums.values().view(self.shape)


def look_up(seen: Sequence[Slots], heads: int, pool: Tensor) -> Lookup:
    return (InPlaceLookup if pool.is_cpu else Lookup)(seen, heads, pool)
