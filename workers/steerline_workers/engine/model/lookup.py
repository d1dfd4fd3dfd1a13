"""Products between queries and the cache slots that each of them sees."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from steerline_workers.engine.model.cache import PADDING_SLOT, Pool
from steerline_workers.engine.model.slots import Slots

Bias = Callable[[Tensor], Tensor]
"""Maps distances from a query back to its keys, [queries, keys], to [queries, heads, keys]."""


def slot_table(seen: Sequence[Slots], width: int | None = None) -> Slots:
    """A line for each query, padded to `width` or to the longest."""
    table = np.full((len(seen), width or max(*map(len, seen), 1)), PADDING_SLOT, np.int32)
    for line, slots in zip(table, seen, strict=True):
        line[: len(slots)] = slots
    return table


class Lookup(ABC):
    """Which slots each query sees, from a `slot_table`.

    Queries are [queries, heads, size]; scores and weights are [queries, heads, width].
    """

    def __init__(self, table: Tensor, heads: int, pool: Pool) -> None:
        self.shape = (len(table), heads, table.shape[1])
        self._table = table
        self._offsets = torch.where(table == PADDING_SLOT, -torch.inf, 0.0)[:, None]

    def distances(self) -> Tensor:
        """How far each place lies before the last one that its query sees."""
        last = (self._table != PADDING_SLOT).sum(1, keepdim=True) - 1
        return last - torch.arange(self.shape[2], device=last.device)

    def add_bias(self, bias: Tensor) -> None:
        self._offsets = self._offsets + bias

    def attend(self, keys: Pool, values: Pool, queries: Tensor, scale: float) -> Tensor:
        return self.mix(values, self.scores(keys, queries, scale).softmax(-1))

    @abstractmethod
    def scores(self, pool: Pool, queries: Tensor, scale: float = 1.0) -> Tensor:
        """Scaled dot products plus the bias; -inf at the padding."""

    @abstractmethod
    def dots(self, pool: Pool, queries: Tensor) -> Tensor:
        """Plain dot products; 0 at the padding."""

    @abstractmethod
    def mix(self, pool: Pool, weights: Tensor) -> Tensor:
        """Each query's weighted sum of what it sees."""
