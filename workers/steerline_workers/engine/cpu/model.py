"""A model on a CPU, where a pass is built afresh for each step."""

from collections.abc import Iterator, Sequence
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor

from steerline_workers.engine.cpu.lookup import InPlaceLookup
from steerline_workers.engine.model.attention import attend_densely, joined
from steerline_workers.engine.model.cache import Cache, Pool
from steerline_workers.engine.model.feeds import Feed, Guesses
from steerline_workers.engine.model.lookup import Bias, slot_table
from steerline_workers.engine.model.model import Model
from steerline_workers.engine.model.slots import Slots

# One more attention call costs about as much as this many padded places.
_MOST_PADDING = 400


class CpuModel(Model):
    lookup_type = InPlaceLookup

    def read(
        self, feeds: Sequence[Feed], guesses: Guesses | None = None
    ) -> tuple[Tensor, list[int]]:
        # Like lengths go together, as attention pads each run of them to its longest.
        order = sorted(range(len(feeds)), key=lambda index: _shape(feeds[index]))
        ordered = [feeds[index] for index in order]
        batch = DecoderBatch(ordered, self.cache, self.family.decoder_bias)
        with self.changed_for(ordered):
            states = self.family.decode(*self.inputs(ordered), batch)
        if any(feed.keeps_states for feed in feeds):
            self.keep_states(states, batch.written)
        ends = dict(zip(order, accumulate(len(feed.tokens) for feed in ordered), strict=True))
        return states, [ends[index] - 1 for index in range(len(feeds))]


class DecoderBatch:
    """Writes new tokens to the cache, and lets each see its own sequence.

    Feeds of one token come first. They attend together, while each longer one attends alone.
    """

    def __init__(self, feeds: Sequence[Feed], cache: Cache, bias: Bias | None) -> None:
        self._cache = cache
        pool, heads = cache.keys[0], cache.geometry.heads
        written = np.concatenate([feed.slots[-len(feed.tokens) :] for feed in feeds])
        self.written = torch.from_numpy(written).long()

        singles = [feed for feed in feeds if len(feed.tokens) == 1]
        self._own = list(_buckets([feed.slots for feed in singles], heads, pool))
        if bias:
            for _, lookup in self._own:
                lookup.add_bias(bias(lookup.distances()))

        self._chunks: list[tuple[slice, Tensor, Tensor]] = []
        start = len(singles)
        for feed in feeds[start:]:
            count, length = len(feed.tokens), len(feed.slots)
            places = torch.arange(length)
            distances = places[-count:, None] - places
            mask = torch.where(distances < 0, -torch.inf, 0.0)
            if bias:
                mask = mask + bias(distances).transpose(0, 1)[None]
            slots = torch.from_numpy(feed.slots)
            self._chunks.append((slice(start, start + count), slots, mask))
            start += count

        sources = [feed.source for feed in feeds if len(feed.source) for _ in feed.tokens]
        self._sources = list(_buckets(sources, heads, pool))

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        keys, values = self._cache.keys[layer], self._cache.values[layer]
        keys.write(self.written, key)
        values.write(self.written, value)
        parts = self._attend_buckets(self._own, layer, query, scale)
        for span, slots, mask in self._chunks:
            parts.append(
                attend_densely(query[span], keys.read(slots), values.read(slots), mask, scale)
            )
        return joined(parts)

    def attend_source(self, layer: int, query: Tensor, scale: float) -> Tensor:
        return joined(self._attend_buckets(self._sources, layer, query, scale))

    def _attend_buckets(
        self, buckets: list[tuple[slice, InPlaceLookup]], layer: int, query: Tensor, scale: float
    ) -> list[Tensor]:
        keys, values = self._cache.keys[layer], self._cache.values[layer]
        return [lookup.attend(keys, values, query[span], scale) for span, lookup in buckets]


def _buckets(
    seen: Sequence[Slots], heads: int, pool: Pool
) -> Iterator[tuple[slice, InPlaceLookup]]:
    """Splits queries into runs of similar length, so that a long one does not pad the rest."""
    start = total = widest = 0
    for index, slots in enumerate(seen):
        widest, total = max(widest, len(slots)), total + len(slots)
        if widest * (index - start + 1) - total > _MOST_PADDING:
            yield slice(start, index), _look_up(seen[start:index], heads, pool)
            start, total, widest = index, len(slots), len(slots)
    if seen:
        yield slice(start, len(seen)), _look_up(seen[start:], heads, pool)


def _look_up(seen: Sequence[Slots], heads: int, pool: Pool) -> InPlaceLookup:
    return InPlaceLookup(torch.from_numpy(slot_table(seen)), heads, pool)


def _shape(feed: Feed) -> tuple[int, int, int]:
    return len(feed.tokens), len(feed.source), len(feed.slots)
