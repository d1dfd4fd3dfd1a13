"""Attention over the cache in one kernel, for prompts, new tokens and trials alike.

Torch's fused kernels want a sequence's keys together, or in pages of hundreds. Ours lie slot by
slot, which lets rows fork with no copy, so this kernel follows each row's list of slots.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.language import tensor

from steerline_workers.engine.cuda.plan import Column
from steerline_workers.engine.model.cache import Cache

_COLUMNS, _POSITION, _SLOT, _TILE, _RUN = (
    tl.constexpr(int(each))
    for each in (len(Column), Column.POSITION, Column.SLOT, Column.TILE, Column.RUN)
)
# The least and the most lines of a tile's products, which is what tensor cores take at once.
_LEAST_LINES, _MOST_LINES = 16, 64
_KEY_BYTES_AT_ONCE = 16384


def tile_size(cache: Cache) -> int:
    """How many tokens that share a past read it together."""
    group = triton.next_power_of_2(cache.geometry.heads // cache.geometry.key_heads)
    return int(min(max(_MOST_LINES // group, 1), _LEAST_LINES))


class PlannedBatch:
    """Writes new tokens to the cache, and lets each see its own sequence. See `plan`."""

    def __init__(self, plan: Tensor, cache: Cache, bias: Tensor | None) -> None:
        """`bias` is [heads, distances]."""
        self._plan, self._cache, self._bias = plan, cache, bias

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        return self._launch(layer, (query, key, value), scale, self._bias, Column.START)

    def attend_source(self, layer: int, query: Tensor, scale: float) -> Tensor:
        return self._launch(layer, (query, query, query), scale, None, Column.SOURCE_START)

    def _launch(
        self, layer: int, new: tuple[Tensor, ...], scale: float, bias: Tensor | None, start: Column
    ) -> Tensor:
        keys, values = self._cache.keys[layer].by_head, self._cache.values[layer].by_head
        new = tuple(part if part.stride(2) == 1 else part.contiguous() for part in new)
        count, heads, size = new[0].shape
        group, dims = heads // len(keys), max(triton.next_power_of_2(size), _LEAST_LINES)
        result = torch.empty(count, heads, size, dtype=keys.dtype, device=keys.device)
        _attend[count, len(keys)](
            *new, *(stride for part in new for stride in part.stride()[:2]),
            result, keys, values, keys.stride(0), self._plan,
            bias, 0 if bias is None else bias.stride(0), scale,
            START=int(start), IS_OWN=start == Column.START, HEADS=heads, GROUP=group, SIZE=size,
            LANES=triton.next_power_of_2(group), TOKENS=tile_size(self._cache), DIMS=dims,
            PLACES=min(max(_KEY_BYTES_AT_ONCE // (dims * keys.itemsize), _LEAST_LINES), 128),
            num_stages=2,
        )  # fmt: skip
        return result


@triton.jit
def _absorb(
    state: "tuple[tensor, ...]", query: tensor, keys: tensor, values: tensor, seen: tensor,
    distances: tensor, bias: tensor, scale: float,
) -> "tuple[tensor, ...]":  # fmt: skip
    """Takes more keys into a running softmax: its best score, total weight and weighted values."""
    best, total, mixed = state
    scores = tl.dot(query, tl.trans(keys), input_precision="ieee") * scale
    if bias is not None:
        scores += tl.load(bias[:, None] + distances, seen, 0.0).to(tl.float32)
    scores = tl.where(seen, scores, float("-inf"))
    new_best = tl.maximum(best, tl.max(scores, 1))
    weights, shrink = tl.exp(scores - new_best[:, None]), tl.exp(best - new_best)
    added = tl.dot(weights.to(values.dtype), values, input_precision="ieee")
    return new_best, total * shrink + tl.sum(weights, 1), mixed * shrink[:, None] + added


@triton.jit(do_not_specialize=["bias_head"])
def _attend(
    queries: tensor, keys: tensor, values: tensor, query_token: int, query_head: int,
    key_token: int, key_head: int, value_token: int, value_head: int, result: tensor,
    cached_keys: tensor, cached_values: tensor, cached_head: tl.int64, plan: tensor,
    bias: tensor, bias_head: int, scale: float,
    START: tl.constexpr, IS_OWN: tl.constexpr, HEADS: tl.constexpr, GROUP: tl.constexpr,
    SIZE: tl.constexpr, LANES: tl.constexpr, TOKENS: tl.constexpr, DIMS: tl.constexpr,
    PLACES: tl.constexpr,
) -> None:  # fmt: skip
    """One tile of tokens, with all the heads that share one key head."""
    first, shared_head = tl.program_id(0), tl.program_id(1).to(tl.int64)
    line = plan + first * _COLUMNS
    count, run = tl.load(line + _TILE), tl.load(line + _RUN)
    past, length = plan + tl.load(line + START), tl.load(line + START + 1)
    if count == 0:
        return

    # Spare lines repeat the last token or head, and are not stored.
    lines, dims = tl.arange(0, TOKENS * LANES), tl.arange(0, DIMS)[None, :]
    token = first + tl.minimum(lines // LANES, count - 1)
    head = shared_head * GROUP + tl.minimum(lines % LANES, GROUP - 1)
    inside = dims < SIZE
    query = tl.load(
        queries + (token * query_token + head * query_head)[:, None] + dims, inside, 0.0
    )
    position = tl.load(plan + token * _COLUMNS + _POSITION)[:, None]
    if bias is not None:
        bias += head * bias_head
    cached_keys += shared_head * cached_head
    cached_values += shared_head * cached_head

    zeros = tl.zeros((TOKENS * LANES,), tl.float32)
    state = zeros - 1e30, zeros, tl.zeros((TOKENS * LANES, DIMS), tl.float32)
    for begin in range(0, length, PLACES):
        places = begin + tl.arange(0, PLACES)
        present = places < length
        at = tl.load(past + places, present, 0).to(tl.int64)[:, None] * SIZE + dims
        key = tl.load(cached_keys + at, present[:, None] & inside, 0.0)
        value = tl.load(cached_values + at, present[:, None] & inside, 0.0)
        distances = position - places[None, :]
        state = _absorb(state, query, key, value, present[None, :], distances, bias, scale)

    if IS_OWN:
        # This pass's own keys come from its tensors, so no tile waits for another's write.
        earliest = tl.load(plan + token * _COLUMNS + _RUN)[:, None]
        for begin in range(run, first + count, 16):
            others = begin + tl.arange(0, 16)
            fresh = (others < first + count)[:, None] & inside
            new_key = tl.load(
                keys + others[:, None] * key_token + shared_head * key_head + dims, fresh, 0.0
            )
            new_value = tl.load(
                values + others[:, None] * value_token + shared_head * value_head + dims, fresh, 0.0
            )
            gaps = token[:, None] - others[None, :]
            seen = (gaps >= 0) & (others[None, :] >= earliest)
            state = _absorb(state, query, new_key, new_value, seen, gaps, bias, scale)
            is_mine = (others >= first) & (others < first + count)
            to = tl.load(plan + others * _COLUMNS + _SLOT, is_mine, 0).to(tl.int64)[:, None] * SIZE
            tl.store(cached_keys + to + dims, new_key, is_mine[:, None] & inside)
            tl.store(cached_values + to + dims, new_value, is_mine[:, None] & inside)

    _, total, mixed = state
    stored = ((lines // LANES < count) & (lines % LANES < GROUP))[:, None] & inside
    tl.store(result + (token * HEADS + head)[:, None] * SIZE + dims, mixed / total[:, None], stored)
