"""Runs a model on a shifted copy of its cached past, and differentiates by that shift.

One token's gradient to a head's keys is an outer product of one vector over positions and one
over the head's dimensions, and likewise for its values. Shifts are kept as those factors, so
nothing of the cache's size is ever copied.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self

import numpy as np
import torch
from torch import Tensor

from steerline_workers.engine.model.adapters import Adapter, adapted
from steerline_workers.engine.model.cache import PADDING_SLOT, Pool
from steerline_workers.engine.model.families import DecoderOnly
from steerline_workers.engine.model.feeds import Feed
from steerline_workers.engine.model.lookup import Lookup, slot_table
from steerline_workers.engine.transfers import upload

if TYPE_CHECKING:
    from steerline_workers.engine.model.model import Model

# A gradient's places and directions for one layer's keys, then for its values.
_Factors = tuple[Tensor, Tensor, Tensor, Tensor]


@dataclass(frozen=True)
class Shift:
    """A change to cached keys and values: `places.mT @ directions` for each key head.

    Both are [keys or values, layers, rows, key heads, rank, positions or head size].
    """

    places: Tensor
    directions: Tensor

    def norm(self) -> Tensor:
        """[layers, rows], over each layer's keys and values together."""
        products = (self.places @ self.places.mT) * (self.directions @ self.directions.mT)
        return products.sum((0, 3, 4, 5)).clamp_min(0).sqrt()

    def by_layer(self, dtype: torch.dtype) -> Sequence[tuple[Any, Any]]:
        """Each layer's places and directions for its keys, and for its values."""
        factors = (part.to(dtype).flatten(2, 3) for part in (self.places, self.directions))
        sides = zip(*factors, strict=True)
        return list(zip(*(zip(*side, strict=True) for side in sides), strict=True))

    def __mul__(self, factors: Tensor) -> Self:
        """Scaled by [layers, rows]."""
        return type(self)(self.places, self.directions * factors[..., None, None, None])

    def __add__(self, other: Self) -> Self:
        places = torch.cat((self.places, other.places), -2)
        return type(self)(places, torch.cat((self.directions, other.directions), -2))


class LastTokens(NamedTuple):
    """Some rows' last tokens, and the slots that each of them sees."""

    tokens: Tensor
    positions: Tensor
    own: Tensor
    """Latest first, so that a place is a distance. Place 0 is kept for the last token itself."""
    source: Tensor

    @classmethod
    def of(
        cls, feeds: Sequence[Feed], device: torch.device, widen: Callable[[int], int] = int
    ) -> Self:
        own = [np.concatenate(((PADDING_SLOT,), feed.slots[-2::-1])) for feed in feeds]
        tables = (
            upload(slot_table(seen, widen(max(map(len, seen)))), device, np.int32)
            for seen in (own, [feed.source for feed in feeds])
        )
        tokens = upload([feed.tokens[-1] for feed in feeds], device)
        return cls(tokens, upload([len(feed.slots) - 1 for feed in feeds], device), *tables)


class ShiftedReader(Protocol):
    def forward(self, shift: Shift | None, *, differentiable: bool) -> Tensor:
        """The next token's logits, with `shift` added to the past."""

    def backward(self, to_logits: Tensor) -> Shift:
        """From a gradient to the last differentiable logits, to the one to the past."""


class Passes:
    def __init__(
        self, model: Model, last: LastTokens, adapters: Sequence[Sequence[Adapter]] = ()
    ) -> None:
        self._model, self._last, self._adapters = model, last, adapters
        heads, pool = model.cache.geometry.heads, model.cache.keys[0]
        self._own = model.lookup_type(last.own, heads, pool)
        if bias := model.family.decoder_bias:
            self._own.add_bias(bias(torch.arange(self._own.shape[2], device=pool.device)[None]))
        self._source = model.lookup_type(last.source, heads, pool)

    @classmethod
    def of(cls, model: Model, feeds: Sequence[Feed]) -> Self:
        return cls(model, LastTokens.of(feeds, model.device), [feed.adapters for feed in feeds])

    def forward(self, shift: Shift | None, *, differentiable: bool) -> Tensor:
        model, last = self._model, self._last
        with self._pass(shift, differentiable):
            states = model.family.decode(last.tokens, last.positions, self)
            self._logits = model.output_layer(states)[:, : model.vocabulary.size]
        return self._logits.detach()

    def states(self, embeddings: Tensor) -> Tensor:
        """With these in place of the last tokens, on the past as it is. Differentiable."""
        family = self._model.family
        assert isinstance(family, DecoderOnly)
        with self._pass(None, True):
            return family.decode_embeddings(embeddings, self._last.positions, self)

    @contextmanager
    def _pass(self, shift: Shift | None, differentiable: bool) -> Iterator[None]:
        geometry, self._differentiable = self._model.cache.geometry, differentiable
        self._tape: list[_Factors] = []
        self._shifts = shift.by_layer(geometry.dtype) if shift else [(None, None)] * geometry.layers
        adapting = adapted(self._adapters, [1] * len(self._adapters))
        with torch.inference_mode(not differentiable), adapting:
            yield

    def backward(self, to_logits: Tensor) -> Shift:
        self._logits.backward(to_logits)
        by_layer, self._tape = self._tape[::-1], []
        key_places, queries, weights, value_directions = zip(*by_layer, strict=True)
        shape = 2, len(by_layer), len(to_logits), -1, queries[0].shape[1]
        places, directions = (
            torch.stack(parts).view(*shape, parts[0].shape[2])
            for parts in (key_places + weights, queries + value_directions)
        )
        return Shift(places, directions)

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        cache, (key_shift, value_shift) = self._model.cache, self._shifts[layer]
        keys = _Seen(self._own, cache.keys[layer], key_shift)
        values = _Seen(self._own, cache.values[layer], value_shift)
        if self._differentiable and not query.requires_grad:
            query = query.detach().requires_grad_()
        return _attention(query, key, value, scale, keys, values, self._tape)

    def attend_source(self, layer: int, query: Tensor, scale: float) -> Tensor:
        cache = self._model.cache
        keys, values = (_Seen(self._source, pools[layer]) for pools in (cache.keys, cache.values))
        return _attention(query, None, None, scale, keys, values, [])


class _Seen(NamedTuple):
    """A layer's keys or its values: those in the cache, plus a shift, plus the last token's own.

    Vectors and weights are [rows × key heads, queries for each, head size or places].
    """

    lookup: Lookup
    pool: Pool
    shift: tuple[Tensor, Tensor] | None = None

    def dots(self, vectors: Tensor, own: Tensor | None, *, masked: bool) -> Tensor:
        measure = self.lookup.scores if masked else self.lookup.dots
        dots = measure(self.pool, vectors.view(*self.lookup.shape[:2], -1))
        dots = dots.view(*vectors.shape[:2], -1)
        if self.shift:
            places, directions = self.shift
            dots.baddbmm_(vectors.bmm(directions.mT), places)
        if own is not None:
            dots[:, :, :1] = vectors.bmm(own.mT)
        return dots

    def mix(self, weights: Tensor, own: Tensor | None) -> Tensor:
        mixed = self.lookup.mix(self.pool, weights.view(self.lookup.shape))
        mixed = mixed.view(*weights.shape[:2], -1)
        if self.shift:
            places, directions = self.shift
            mixed.baddbmm_(weights.bmm(places.mT), directions)
        return mixed if own is None else mixed.addcmul_(weights[:, :, :1], own)


class _Attention(torch.autograd.Function):
    """Its backward pass also notes the factors of the gradient to the cache."""

    @staticmethod
    def forward(
        ctx: Any,
        query: Tensor,
        key: Tensor | None,
        value: Tensor | None,
        scale: float,
        keys: _Seen,
        values: _Seen,
        tape: list[_Factors],
    ) -> Tensor:
        groups, size = len(query) * keys.pool.heads, keys.pool.size
        queries = (query * scale).reshape(groups, -1, size)
        if key is not None and value is not None:
            key, value = key.reshape(groups, 1, size), value.reshape(groups, 1, size)
        weights = keys.dots(queries, key, masked=True).softmax(2)
        ctx.saved = queries, key, value, scale, keys, values, tape, weights
        return values.mix(weights, value).view(query.shape)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        queries, key, value, scale, keys, values, tape, weights = ctx.saved
        to_output = gradient.reshape(queries.shape).contiguous()
        to_scores = values.dots(to_output, value, masked=False).mul_(weights)
        to_scores.addcmul_(weights, to_scores.sum(2, keepdim=True), value=-1)
        tape.append((to_scores, queries, weights, to_output))
        to_query = keys.mix(to_scores, key).mul_(scale).view(gradient.shape)
        to_key = to_value = None
        if key is not None:
            shape = len(gradient), -1, keys.pool.size
            to_key = to_scores[:, :, :1].mT.bmm(queries).view(shape)
            to_value = weights[:, :, :1].mT.bmm(to_output).view(shape)
        return to_query, to_key, to_value, None, None, None, None


_attention: Callable[..., Tensor] = _Attention.apply
