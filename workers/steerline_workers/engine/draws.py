"""Random draws that depend only on a row's seed, sample and step, made for all rows at once."""

import hashlib
import struct
from collections.abc import Sequence
from itertools import count

import torch
from torch import Tensor

from steerline_workers.engine.ranking import BLOCK
from steerline_workers.engine.rows import Row
from steerline_workers.engine.transfers import upload

# SplitMix64's increment, and its rounds of shift and multiplier, as signed 64-bit numbers.
INCREMENT = 0x9E3779B97F4A7C15 - 2**64
ROUNDS = ((30, 0xBF58476D1CE4E5B9 - 2**64), (27, 0x94D049BB133111EB - 2**64))
UNIFORM_BITS = 23
CLOCKS_PER_ATTEMPT = 1 << 20


def draw(weights: Tensor, rows: Sequence[Row], top_p: Tensor | None = None) -> Tensor:
    """One token for each row, [rows, 1], in proportion to its weights.

    With `top_p`, [rows, 1], only from the nucleus: the tokens whose likelier ones weigh less than
    that. It takes no sort. If those likelier than a drawn token weigh more, they include the whole
    nucleus, so another draw among them is still in proportion.
    """
    keys = upload(keys_of(rows), weights.device)
    if weights.is_cuda:
        from steerline_workers.engine.cuda.draws import draw_in_one_kernel

        return draw_in_one_kernel(weights, keys, top_p)
    tokens = race(weights, keys, 0)
    if top_p is not None:
        _redraw_outside_nucleus(tokens, weights, keys, top_p)
    return tokens


def keys_of(rows: Sequence[Row]) -> list[int]:
    counters = (struct.pack("<3Q", row.request.seed, row.index, len(row.tokens)) for row in rows)
    digests = (hashlib.blake2b(each, digest_size=8).digest() for each in counters)
    return [int.from_bytes(digest, "little", signed=True) for digest in digests]


def race(weights: Tensor, keys: Tensor, attempt: int) -> Tensor:
    """Blocks race with exponential clocks, then the winner's tokens do.

    That takes hundreds of random numbers, not one for each token, and unlike a cumulative sum it
    gives the same token when batching moves the weights by a rounding error.
    """
    blocks = weights.unflatten(1, (-1, BLOCK))
    first = attempt * CLOCKS_PER_ATTEMPT
    clocks = _exponential(keys, torch.arange(first, first + BLOCK + blocks.shape[1]))
    block = (blocks.sum(2) / clocks[:, BLOCK:]).argmax(1, keepdim=True)
    inside = blocks.take_along_dim(block[..., None], 1)[:, 0]
    return torch.add((inside / clocks[:, :BLOCK]).argmax(1, keepdim=True), block, alpha=BLOCK)


def _redraw_outside_nucleus(tokens: Tensor, weights: Tensor, keys: Tensor, top_p: Tensor) -> None:
    unsure = torch.arange(len(tokens))
    for attempt in count(1):
        drawn = weights.gather(1, tokens[unsure])
        # Comparing into floats is vectorised, and into booleans it is not.
        likelier = torch.gt(weights, drawn, out=torch.empty_like(weights)).mul_(weights)
        mass = likelier.sum(1)
        outside = ((mass >= top_p[unsure, 0]) & (mass > 0)).nonzero()[:, 0]
        if not len(outside):
            return
        unsure, weights = unsure[outside], likelier[outside]
        tokens[unsure] = race(weights, keys[unsure], attempt)


def _exponential(keys: Tensor, counters: Tensor) -> Tensor:
    bits = keys[:, None].add(counters, alpha=INCREMENT)
    for shift, multiplier in ROUNDS:
        bits ^= (bits >> shift) & ((1 << 64 - shift) - 1)
        bits *= multiplier
    signed = (bits >> 64 - UNIFORM_BITS).float()
    return signed.add_(2 ** (UNIFORM_BITS - 1) + 0.5).div_(2**UNIFORM_BITS).log_().neg_()
