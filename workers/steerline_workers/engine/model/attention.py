"""The attention function that stock models call, and the batches that it serves.

A batch is one flat run of tokens from many sequences, so linear layers see no padding.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from steerline_workers.engine.model.cache import NO_SLOTS, Cache, Pool, Slots
from steerline_workers.engine.model.lookup import Bias, Lookup, look_up

IMPLEMENTATION = "steerline"
# One more attention call costs about as much as this many padded places.
_MOST_PADDING = 400


class Feed(NamedTuple):
    """Tokens to read at the end of a sequence."""

    tokens: Sequence[int]
    slots: Slots
    """The whole sequence's, ending with those for `tokens`."""
    source: Slots = NO_SLOTS
    """What an encoder-decoder model's cross-attention sees."""
    keeps_states: bool = False


class Batch(Protocol):
    """Queries, keys, values and results are [tokens, heads, size]."""

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        """Self-attention."""

    def attend_source(self, layer: int, query: Tensor, scale: float) -> Tensor:
        """Cross-attention."""


def _attention(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    scaling: float,
    batch: Batch,
    **_: Any,
) -> tuple[Tensor, None]:
    layer, queries = vars(module)["layer_idx"], query[0].transpose(0, 1)
    if vars(module).get("is_cross_attention"):
        return batch.attend_source(layer, queries, scaling)[None], None
    keys, values = key[0].transpose(0, 1), value[0].transpose(0, 1)
    return batch.attend(layer, queries, keys, values, scaling)[None], None


AttentionInterface.register(IMPLEMENTATION, _attention)


class DecoderBatch:
    """Writes new tokens to the cache, and lets each see its own sequence.

    Feeds of one token come first. They attend together, while each longer one attends alone.
    """

    def __init__(self, feeds: Sequence[Feed], cache: Cache, bias: Bias | None) -> None:
        self._cache = cache
        pool, heads = cache.keys[0], cache.geometry.heads
        written = np.concatenate([feed.slots[-len(feed.tokens) :] for feed in feeds])
        self.written = torch.from_numpy(written).to(pool.device, torch.long)

        singles = [feed for feed in feeds if len(feed.tokens) == 1]
        self._own = list(_buckets([feed.slots for feed in singles], heads, pool))
        if bias:
            for _, lookup in self._own:
                lookup.add_bias(bias(lookup.distances()))

        self._chunks: list[tuple[slice, Tensor, Tensor]] = []
        start = len(singles)
        for feed in feeds[start:]:
            count, length = len(feed.tokens), len(feed.slots)
            places = torch.arange(length, device=pool.device)
            distances = places[-count:, None] - places
            mask = torch.where(distances < 0, -torch.inf, 0.0)
            if bias:
                mask = mask + bias(distances).transpose(0, 1)[None]
            slots = torch.from_numpy(feed.slots).to(pool.device)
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
            parts.append(_fused(query[span], keys.read(slots), values.read(slots), mask, scale))
        return _joined(parts)

    def attend_source(self, layer: int, query: Tensor, scale: float) -> Tensor:
        return _joined(self._attend_buckets(self._sources, layer, query, scale))

    def _attend_buckets(
        self, buckets: list[tuple[slice, Lookup]], layer: int, query: Tensor, scale: float
    ) -> list[Tensor]:
        keys, values = self._cache.keys[layer], self._cache.values[layer]
        return [lookup.attend(keys, values, query[span], scale) for span, lookup in buckets]


class EncoderBatch:
    """Lets each token see the whole of its own source."""

    def __init__(self, lengths: Sequence[int], bias: Bias | None, device: torch.device) -> None:
        self.spans = [slice(*ends) for ends in pairwise(accumulate(lengths, initial=0))]
        self._masks = [
            bias(places[:, None] - places).transpose(0, 1)[None].contiguous() if bias else None
            for places in (torch.arange(length, device=device) for length in lengths)
        ]

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        return _joined([
            _fused(query[span], key[span], value[span], mask, scale)
            for span, mask in zip(self.spans, self._masks, strict=True)
        ])  # fmt: skip


def _buckets(seen: Sequence[Slots], heads: int, pool: Pool) -> Iterator[tuple[slice, Lookup]]:
    """Splits queries into runs of similar length, so that a long one does not pad the rest."""
    start = total = widest = 0
    for index, slots in enumerate(seen):
        widest, total = max(widest, len(slots)), total + len(slots)
        if widest * (index - start + 1) - total > _MOST_PADDING:
            yield slice(start, index), look_up(seen[start:index], heads, pool)
            start, total, widest = index, len(slots), len(slots)
    if seen:
        yield slice(start, len(seen)), look_up(seen[start:], heads, pool)


def _fused(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, scale: float) -> Tensor:
    query, key, value = (part.transpose(0, 1)[None] for part in (query, key, value))
    result = scaled_dot_product_attention(query, key, value, mask, scale=scale, enable_gqa=True)
    return result[0].transpose(0, 1)


def _joined(parts: list[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts)
