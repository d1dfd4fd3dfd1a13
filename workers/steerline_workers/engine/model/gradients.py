"""Runs a model on a shifted copy of its cached past, and differentiates by that shift.

One token's gradient to a head's keys is an outer product of one vector over positions and one
over the head's dimensions, and likewise for its values. Shifts are kept as those factors, so
nothing of the cache's size is ever copied.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from steerline_workers.engine.model.allocator import give_back_free_memory
from steerline_workers.engine.model.attention import Feed
from steerline_workers.engine.model.cache import PADDING_SLOT, Pool
from steerline_workers.engine.model.linear import PackedLinear
from steerline_workers.engine.model.lookup import Lookup, look_up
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

    def by_layer(self) -> Sequence[tuple[Any, Any]]:
        """Each layer's places and directions for its keys, and for its values."""
        sides = zip(self.places.flatten(2, 3), self.directions.flatten(2, 3), strict=True)
        return list(zip(*(zip(*side, strict=True) for side in sides), strict=True))

    def __mul__(self, factors: Tensor) -> Self:
        """Scaled by [layers, rows]."""
        return type(self)(self.places, self.directions * factors[..., None, None, None])

    def __add__(self, other: Self) -> Self:
        places = torch.cat((self.places, other.places), -2)
        return type(self)(places, torch.cat((self.directions, other.directions), -2))


class Past:
    """Some rows' cached past, and their last tokens, which can be read again on top of it."""

    def __init__(self, model: Model, feeds: Sequence[Feed]) -> None:
        self._model = model
        self._inputs = model.inputs(feeds)
        geometry, pool = model.cache.geometry, model.cache.keys[0]
        # Latest first, so that a place is a distance. Place 0 is kept for the last token itself.
        seen = [np.insert(feed.slots[-2::-1], 0, PADDING_SLOT) for feed in feeds]
        self._own = look_up(seen, geometry.heads, pool)
        self._distances = torch.arange(self._own.shape[2], device=pool.device)
        if bias := model.family.decoder_bias:
            self._own.add_bias(bias(self._distances[None]))
        self._source = look_up([feed.source for feed in feeds], geometry.heads, pool)
        self.zeros_by_layer = torch.zeros(geometry.layers, device=pool.device)

    def logits(self, shift: Shift | None, *, differentiable: bool = False) -> Tensor:
        """The next token's logits, [rows, vocabulary], with `shift` added to the past."""
        self._differentiable = differentiable
        self._tape: list[_Factors] = []
        self._shifts = shift.by_layer() if shift else [(None, None)] * len(self.zeros_by_layer)
        with torch.inference_mode(not differentiable):
            states = self._model.family.decode(*self._inputs, self)
            return self._model.output_layer(states)[:, : self._model.vocabulary.size]

    def gradient(self, loss: Tensor, window: Tensor) -> Shift:
        """The gradient of a loss on the last logits, for each row's latest `window` positions."""
        loss.backward()
        by_layer, self._tape = self._tape[::-1], []
        key_places, queries, weights, value_directions = zip(*by_layer, strict=True)
        shape = 2, len(by_layer), len(window), -1, queries[0].shape[1]
        places, directions = (
            torch.stack(parts).view(*shape, parts[0].shape[2])
            for parts in (key_places + weights, queries + value_directions)
        )
        inside = (self._distances > 0) & (self._distances <= window)
        return Shift(places * inside[:, None, None], directions)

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


def prepare_gradients(model: Model) -> Iterator[None]:
    """Packs the transposed weights a layer at a time, so that the first gradient stalls no one."""
    for layer in (model.output_layer, *model.family.decoder.modules()):
        if isinstance(layer, PackedLinear) and "multiply_transposed" not in vars(layer):
            _ = layer.multiply_transposed
            give_back_free_memory()
            yield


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
