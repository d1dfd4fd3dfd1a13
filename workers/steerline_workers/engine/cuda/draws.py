"""`draw` on a GPU: the same tokens, with its redraws inside one kernel, not run by the host."""

import math

import triton
import triton.language as tl
from torch import Tensor
from triton.language import tensor

from steerline_workers.engine import draws, ranking

_BLOCK, _INCREMENT, _CLOCKS = map(
    tl.constexpr, (ranking.BLOCK, draws.INCREMENT, draws.CLOCKS_PER_ATTEMPT)
)
_DROPPED_BITS, _LEVELS, _LEVEL = map(
    tl.constexpr, (64 - draws.UNIFORM_BITS, 2**draws.UNIFORM_BITS, 2.0**-draws.UNIFORM_BITS)
)
_SHIFT_1, _FACTOR_1, _SHIFT_2, _FACTOR_2 = map(tl.constexpr, (*draws.ROUNDS[0], *draws.ROUNDS[1]))
_BLOCKS_AT_ONCE = tl.constexpr(128)


def draw_in_one_kernel(weights: Tensor, keys: Tensor, top_p: Tensor | None) -> Tensor:
    # One kernel serves both cases, so only one is ever compiled.
    top_p = weights.new_full((len(keys),), math.inf) if top_p is None else top_p.contiguous()
    tokens, blocks = keys.new_empty(len(keys), 1), weights.shape[1] // ranking.BLOCK
    _draw[(len(keys),)](weights.contiguous(), keys, top_p, tokens, blocks, num_warps=16)
    return tokens


@triton.jit
def _exponential(key: tensor, counters: tensor) -> tensor:
    bits = key + counters.to(tl.int64) * _INCREMENT
    bits = (bits ^ (bits.to(tl.uint64) >> _SHIFT_1).to(tl.int64)) * _FACTOR_1
    bits = (bits ^ (bits.to(tl.uint64) >> _SHIFT_2).to(tl.int64)) * _FACTOR_2
    signed = (bits >> _DROPPED_BITS).to(tl.float32)
    return -tl.log((signed + _LEVELS // 2 + 0.5) * _LEVEL)


@triton.jit(do_not_specialize=["blocks"])
def _draw(weights: tensor, keys: tensor, top_p: tensor, tokens: tensor, blocks: int) -> None:
    row = tl.program_id(0).to(tl.int64)
    weights += row * blocks * _BLOCK
    key, inside = tl.load(keys + row), tl.arange(0, _BLOCK)
    most = tl.load(top_p + row)
    # Only tokens likelier than `floor` take part.
    floor, token, attempt, drawing = 0.0, 0, 0, 1
    while drawing != 0:
        masses = tl.zeros((_BLOCKS_AT_ONCE,), tl.float32)
        leads, leaders = masses, tl.zeros((_BLOCKS_AT_ONCE,), tl.int32)
        for begin in range(0, blocks, _BLOCKS_AT_ONCE):
            block = begin + tl.arange(0, _BLOCKS_AT_ONCE)
            at = block[:, None] * _BLOCK + inside[None, :]
            some = tl.load(weights + at, block[:, None] < blocks, 0.0)
            sums = tl.sum(tl.where(some > floor, some, 0.0), 1)
            speeds = sums / _exponential(key, block + attempt * _CLOCKS + _BLOCK)
            leaders = tl.where(speeds > leads, block, leaders)
            leads, masses = tl.maximum(leads, speeds), masses + sums
        mass, drawing = tl.sum(masses), 0
        if (attempt == 0) | ((mass >= most) & (mass > 0)):
            start = tl.min(tl.where(leads == tl.max(leads), leaders, blocks - 1)) * _BLOCK
            own = tl.load(weights + start + inside)
            own = tl.where(own > floor, own, 0.0)
            token = start + tl.argmax(own / _exponential(key, inside + attempt * _CLOCKS), 0)
            floor = tl.load(weights + token)
            attempt, drawing = attempt + 1, ((most < float("inf")) & (floor > 0)).to(tl.int32)
    tl.store(tokens + row, token)
