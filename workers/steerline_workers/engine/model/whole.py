"""Reads whole texts in one pass that writes nothing to the cache, and can be differentiated."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from torch.nn.utils.rnn import pad_sequence

from steerline_workers.engine.model.adapters import Adapter, adapted
from steerline_workers.engine.model.cache import PADDING_SLOT
from steerline_workers.engine.model.families import EncoderDecoder
from steerline_workers.engine.model.model import Model
from steerline_workers.engine.model.slots import NO_SLOTS, Slots
from steerline_workers.engine.transfers import upload

T = TypeVar("T")

# A pass copies what its texts see of the cache, and keeps that until its backward pass.
_MOST_SEEN_SLOTS = 1024


class Text(NamedTuple):
    tokens: Sequence[int]
    past: Slots = NO_SLOTS
    """Those of what comes before it."""
    source: Slots = NO_SLOTS
    adapters: Sequence[Adapter] = ()


def in_passes(items: Sequence[T], text_of: Callable[[T], Text], tokens: int) -> Iterator[list[T]]:
    """Like lengths together, in passes of about equal size and at most about so many tokens."""
    pairs = sorted(((text_of(item), item) for item in items), key=lambda each: len(each[0].tokens))
    total = sum(len(text.tokens) for text, _ in pairs)
    share = total / max(-(-total // tokens), 1)
    batch: list[T] = []
    count = widest = 0
    for text, item in pairs:
        seen = len(text.past) + len(text.source)
        if batch and (count >= share or max(widest, seen) * (len(batch) + 1) > _MOST_SEEN_SLOTS):
            yield batch
            batch, count, widest = [], 0, 0
        batch.append(item)
        count, widest = count + len(text.tokens), max(widest, seen)
    if batch:
        yield batch


class WholePass:
    """With `encoded`, an encoder's output for each text, they must all have the same adapters."""

    def __init__(self, model: Model, texts: Sequence[Text], encoded: Sequence[Tensor] = ()) -> None:
        self._model, self._texts, device = model, texts, model.device
        for text in texts:
            model.require_embedded(text.tokens, len(text.past))
        self.lengths = lengths = [len(text.tokens) for text in texts]
        present = np.arange(max(lengths)) < np.array(lengths)[:, None]
        self._to_flat = upload(np.flatnonzero(present), device)
        self._to_padded = upload(present.cumsum().reshape(present.shape) - 1, device)
        tokens = upload([token for text in texts for token in text.tokens], device)
        self.embeddings = model.family.embed(tokens).to(model.cache.geometry.dtype)
        """[tokens, size]."""

        self._past = _right_aligned([text.past for text in texts], device)
        places = torch.arange(self._past.shape[1] + max(lengths), device=device)
        distances = places[self._past.shape[1] :, None] - places
        self._own_mask = self._mask(distances < 0)[None, None]
        if bias := model.family.decoder_bias:
            self._own_mask = self._own_mask + bias(distances).transpose(0, 1)
        unused = torch.nn.functional.pad(self._past == PADDING_SLOT, (0, max(lengths)))
        self._own_mask = self._own_mask + self._mask(unused)[:, None, None]

        self._encoded = pad_sequence(list(encoded), True, padding_side="left") if encoded else None
        sources = [np.full(len(each), PADDING_SLOT + 1, np.int32) for each in encoded]
        self._source = _right_aligned(sources or [text.source for text in texts], device)
        self._source_mask = self._mask(self._source == PADDING_SLOT)[:, None, None]

    def states(self) -> Tensor:
        """[tokens, size], for the output layer."""
        places = [np.arange(len(text.tokens)) + len(text.past) for text in self._texts]
        positions = upload(np.concatenate(places), self._model.device)
        with adapted([text.adapters for text in self._texts], self.lengths):
            return self._model.family.decode_embeddings(self.embeddings, positions, self)

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        keys, values = (
            torch.cat((past, self._padded(own)), 2)
            for past, own in zip(self._cached(layer, self._past), (key, value), strict=True)
        )
        return self._attend(query, keys, values, self._own_mask, scale)

    def attend_source(self, layer: int, query: Tensor, scale: float) -> Tensor:
        family = self._model.family
        assert isinstance(family, EncoderDecoder)
        if self._encoded is None:
            keys, values = self._cached(layer, self._source)
        else:
            keys, values = (
                project(self._encoded).unflatten(2, (-1, query.shape[2])).transpose(1, 2)
                for project in family.source_projections[layer].children()
            )
        return self._attend(query, keys, values, self._source_mask, scale)

    def _cached(self, layer: int, slots: Tensor) -> Iterator[Tensor]:
        for pools in (self._model.cache.keys, self._model.cache.values):
            found = pools[layer].by_head.index_select(1, slots.flatten())
            yield torch.unflatten(found, 1, slots.shape).transpose(0, 1)

    def _padded(self, flat: Tensor) -> Tensor:
        """[texts, heads, tokens, size]."""
        lines = flat.index_select(0, self._to_padded.flatten())
        return torch.unflatten(lines, 0, self._to_padded.shape).transpose(1, 2)

    def _attend(
        self, query: Tensor, keys: Tensor, values: Tensor, mask: Tensor, scale: float
    ) -> Tensor:
        mixed = scaled_dot_product_attention(
            self._padded(query), keys, values, mask, scale=scale, enable_gqa=True
        )
        return mixed.transpose(1, 2).flatten(0, 1).index_select(0, self._to_flat)

    def _mask(self, hidden: Tensor) -> Tensor:
        return torch.where(hidden, -torch.inf, 0.0).to(self.embeddings.dtype)


def _right_aligned(lines: Sequence[Slots], device: torch.device) -> Tensor:
    """So that a query is as far from each place in every text."""
    table = np.full((len(lines), max(map(len, lines))), PADDING_SLOT)
    for row, line in zip(table, lines, strict=True):
        row[len(row) - len(line) :] = line
    return upload(table, device)
