"""Runs a model on a shifted copy of its cached past, and differentiates by that shift.

One token's gradient to a head's keys is an outer product of one vector over positions and one
over the head's dimensions, and likewise for its values. Shifts are kept as those factors, so
nothing of the cache's size is ever copied.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

from steerline_workers.engine.model.attention import Feed
from steerline_workers.engine.model.cache import Pool
from steerline_workers.engine.model.linear import PackedLinear
from steerline_workers.engine.model.lookup import Lookup, look_up
from steerline_workers.engine.model.model import Model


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
        pool, heads = model.cache.keys[0], model.cache.geometry.heads
        self._own = look_up([feed.slots[:-1] for feed in feeds], heads, pool)
        self._distances = self._own.distances() + 1
        if bias := model.family.decoder_bias:
            self._own.add_bias(bias(self._distances))
        self._source = look_up([feed.source for feed in feeds], heads, pool)
        self.zeros_by_layer = torch.zeros(model.cache.geometry.layers, device=pool.device)
        self._shift: Shift | None = None
        self._differentiable = False
        self._tape: list[tuple[Tensor, Tensor, Tensor, Tensor]] = []

    def logits(self, shift: Shift | None, *, differentiable: bool = False) -> Tensor:
        """The next token's logits, [rows, vocabulary], with `shift` added to the past."""
        self._shift, self._differentiable, self._tape = shift, differentiable, []
        states = self._model.family.decode(*self._inputs, self)
        return self._model.output_layer(states)[:, : self._model.vocabulary.size]

    def gradient(self, loss: Tensor, window: Tensor) -> Shift:
        """The gradient of a loss on the last logits, for each row's latest `window` positions."""
        queries, weights, scores, outputs = zip(*self._tape, strict=True)
        gradients = torch.autograd.grad(loss, (*scores, *outputs))
        layers, rows = len(scores), len(window)
        shape = (2, layers, rows, self._model.cache.geometry.key_heads, -1)
        places = torch.stack((*gradients[:layers], *weights))
        directions = torch.stack((*queries, *gradients[layers:]))
        inside = (self._distances <= window)[:, None, None]
        return Shift(
            places.view(*shape, places.shape[-1]) * inside,
            directions.view(*shape, directions.shape[-1]),
        )

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        cache, shift = self._model.cache, self._shift
        # [rows, key heads, queries for each, size]
        key, value = key[:, :, None], value[:, :, None]
        query = (query * scale).unflatten(1, (key.shape[1], -1))

        scores = _scores(query, self._own, cache.keys[layer])
        if shift:
            scores = scores + query @ shift.directions[0, layer].mT @ shift.places[0, layer]
        if self._differentiable:
            scores.requires_grad_()
        own_score = (query * key).sum(-1, keepdim=True)
        both = torch.cat((scores, own_score), -1).softmax(-1)
        weights, own_weight = both.split((scores.shape[-1], 1), -1)

        output = _mix(weights, self._own, cache.values[layer]).addcmul(own_weight, value)
        if shift:
            output = output + weights @ shift.places[1, layer].mT @ shift.directions[1, layer]
        self._tape.append((query.detach(), weights.detach(), scores, output))
        return output.flatten(1, 2)

    def attend_source(self, layer: int, query: Tensor, scale: float) -> Tensor:
        cache = self._model.cache
        queries = query[:, :, None] * scale
        weights = _scores(queries, self._source, cache.keys[layer]).softmax(-1)
        return _mix(weights, self._source, cache.values[layer])[:, :, 0]


def prepare_gradients(model: Model) -> Iterator[None]:
    """Packs the transposed weights a layer at a time, so that the first gradient stalls no one."""
    for layer in (*model.family.decoder.modules(), model.output_layer):
        if isinstance(layer, PackedLinear) and "multiply_transposed" not in vars(layer):
            _ = layer.multiply_transposed
            yield


def _regrouped(result: Tensor, like: Tensor) -> Tensor:
    return result.view(*like.shape[:3], -1)


class _Scores(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, queries: Tensor, lookup: Lookup, pool: Pool) -> Tensor:
        ctx.lookup, ctx.pool = lookup, pool
        return _regrouped(lookup.scores(pool, queries.flatten(1, 2)), queries)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _regrouped(ctx.lookup.mix(ctx.pool, gradient.flatten(1, 2)), gradient), None, None


class _Mix(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weights: Tensor, lookup: Lookup, pool: Pool) -> Tensor:
        ctx.lookup, ctx.pool = lookup, pool
        return _regrouped(lookup.mix(pool, weights.flatten(1, 2)), weights)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _regrouped(ctx.lookup.dots(ctx.pool, gradient.flatten(1, 2)), gradient), None, None


_scores: Callable[[Tensor, Lookup, Pool], Tensor] = _Scores.apply
_mix: Callable[[Tensor, Lookup, Pool], Tensor] = _Mix.apply
