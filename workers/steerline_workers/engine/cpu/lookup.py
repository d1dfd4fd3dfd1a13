"""Products with the cache on a CPU."""

import warnings

import numpy as np
import torch
from torch import Tensor

from steerline_workers.engine.model.cache import Pool
from steerline_workers.engine.model.lookup import Lookup

warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")


class InPlaceLookup(Lookup):
    """Reads the cache where it lies, through the CPU's sparse and embedding kernels.

    Copying each query's keys together would cost more than the attention itself. This is also
    about twice as fast as torch's fused attention is on keys that are already together.
    """

    def __init__(self, table: Tensor, heads: int, pool: Pool) -> None:
        super().__init__(table, heads, pool)
        count, _, width = self.shape
        starts = np.arange(heads, dtype=np.int32) // (heads // pool.heads) * pool.slots
        self._places = torch.from_numpy((table.numpy()[:, None] + starts[:, None]).ravel())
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
