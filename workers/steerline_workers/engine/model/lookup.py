"""Products between queries and the cache slots that each of them sees."""

import warnings
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from steerline_workers.engine.model.cache import PADDING_SLOT, Pool, Slots

warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")

Bias = Callable[[Tensor], Tensor]
"""Maps distances from a query back to its keys, [queries, keys], to [queries, heads, keys]."""


class Lookup:
    """Which slots each query sees, padded to one width.

    Queries are [queries, heads, size]; scores and weights are [queries, heads, width].
    """

    def __init__(self, seen: Sequence[Slots], heads: int, pool: Pool) -> None:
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

    def attend(self, keys: Pool, values: Pool, queries: Tensor, scale: float) -> Tensor:
        return self.mix(values, self.scores(keys, queries, scale).softmax(-1))

    def scores(self, pool: Pool, queries: Tensor, scale: float = 1.0) -> Tensor:
        """Scaled dot products plus the bias; -inf at the padding."""
        return self.dots(pool, queries) * scale + self._offsets

    def dots(self, pool: Pool, queries: Tensor) -> Tensor:
        """Plain dot products; 0 at the padding."""
        return (self._by_key_head(pool, queries) @ self._gather(pool).mT).view(self.shape)

    def mix(self, pool: Pool, weights: Tensor) -> Tensor:
        """Each query's weighted sum of what it sees."""
        return (self._by_key_head(pool, weights) @ self._gather(pool)).flatten(1, 2)

    def _gather(self, pool: Pool) -> Tensor:
        return pool.by_head[:, self._table].transpose(0, 1)

    @staticmethod
    def _by_key_head(pool: Pool, tensor: Tensor) -> Tensor:
        return torch.unflatten(tensor, 1, (pool.heads, -1))


class InPlaceLookup(Lookup):
    """Reads the cache where it lies, through the CPU's sparse and embedding kernels.

    Copying each query's keys together would cost more than the attention itself. This is also
    about twice as fast as torch's fused attention is on keys that are already together.
    """

    def __init__(self, seen: Sequence[Slots], heads: int, pool: Pool) -> None:
        super().__init__(seen, heads, pool)
        count, _, width = self.shape
        starts = np.arange(heads, dtype=np.int32) // (heads // pool.heads) * pool.slots
        self._places = torch.from_numpy((self._table.numpy()[:, None] + starts[:, None]).ravel())
        self._bounds = torch.arange(0, count * heads * width + 1, width, dtype=torch.int32)
        self._pattern = torch.sparse_csr_tensor(
            self._bounds,
            self._places,
            torch.empty(len(self._places)),
            (count * heads, len(pool.as_rows)),
            check_invariants=False,
        )
        self._values = self._pattern.values().view(self.shape)

    def attend(self, keys: Pool, values: Pool, queries: Tensor, scale: float) -> Tensor:
        return self.mix(values, self._add_dots(self._offsets, keys, queries, scale).softmax(-1))

    def scores(self, pool: Pool, queries: Tensor, scale: float = 1.0) -> Tensor:
        return self._add_dots(self._offsets, pool, queries, scale).clone()

    def dots(self, pool: Pool, queries: Tensor) -> Tensor:
        return self._add_dots(torch.zeros(()), pool, queries, 1.0).clone()

    def mix(self, pool: Pool, weights: Tensor) -> Tensor:
        # The weighted sum, with bounds that include the last one's end.
        options = False, 0, False, weights.reshape(-1), True
        sums = torch.embedding_bag(pool.as_rows, self._places, self._bounds, *options)[0]
        return sums.view(self.shape[0], -1, pool.size)

    def _add_dots(self, start: Tensor, pool: Pool, queries: Tensor, scale: float) -> Tensor:
        """In the pattern's own values, which the next call overwrites. That saves copying it."""
        pattern, queries = self._pattern, queries.reshape(-1, pool.size)
        self._values.copy_(start)
        torch.sparse.sampled_addmm(pattern, queries, pool.as_columns, alpha=scale, out=pattern)
        return self._values


def look_up(seen: Sequence[Slots], heads: int, pool: Pool) -> Lookup:
    return (InPlaceLookup if pool.device.type == "cpu" else Lookup)(seen, heads, pool)
