"""Random draws that depend only on a row's seed, sample and step, made for all rows at once."""

import hashlib
import struct
from collections.abc import Sequence
from itertools import count

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from steerline_workers.engine.ranking import BLOCK
from steerline_workers.engine.rows import Row
from steerline_workers.engine.transfers import upload

# SplitMix64's increment, and its rounds of shift and multiplier, as signed 64-bit numbers.
INCREMENT = 0x9E3779B97F4A7C15 - 2**64
ROUNDS = ((30, 0xBF58476D1CE4E5B9 - 2**64), (27, 0x94D049BB133111EB - 2**64))
UNIFORM_BITS = 23
CLOCKS_PER_ATTEMPT = 1 << 20

# On a CPU the small steps are NumPy's, whose operations start sooner than torch's.
Integers = NDArray[np.int64]


def draw(weights: Tensor, rows: Sequence[Row], top_p: Tensor | None = None) -> Tensor:
    """One token for each row, [rows, 1], in proportion to its weights.

    With `top_p`, [rows, 1], only from the nucleus: the tokens whose likelier ones weigh less than
    that. It takes no sort. If those likelier than a drawn token weigh more, they include the whole
    nucleus, so another draw among them is still in proportion.
    """
    keys = np.array(keys_of(rows))
    if weights.is_cuda:
        from steerline_workers.engine.cuda.draws import draw_in_one_kernel

        return draw_in_one_kernel(weights, upload(keys, weights.device), top_p)
    tokens = race(weights, keys, 0)
    if top_p is not None:
        _redraw_outside_nucleus(tokens, weights, keys, top_p.numpy())
    return torch.from_numpy(tokens[:, None])


def keys_of(rows: Sequence[Row]) -> list[int]:
    counters = (struct.pack("<3Q", row.request.seed, row.index, len(row.tokens)) for row in rows)
    digests = (hashlib.blake2b(each, digest_size=8).digest() for each in counters)
    return [int.from_bytes(digest, "little", signed=True) for digest in digests]


def race(weights: Tensor, keys: Integers, attempt: int) -> Integers:
    """Blocks race with exponential clocks, then the winner's tokens do.

    That takes hundreds of random numbers, not one for each token, and unlike a cumulative sum it
    gives the same token when batching moves the weights by a rounding error.
    """
    blocks = weights.unflatten(1, (-1, BLOCK))
    first = attempt * CLOCKS_PER_ATTEMPT
    clocks = _exponential(keys, np.arange(first, first + BLOCK + blocks.shape[1]))
    block = (blocks.sum(2).numpy() / clocks[:, BLOCK:]).argmax(1)
    inside = blocks.numpy()[np.arange(len(block)), block]
    tokens: Integers = block * BLOCK + (inside / clocks[:, :BLOCK]).argmax(1)
    return tokens


def _redraw_outside_nucleus(
    tokens: Integers, weights: Tensor, keys: Integers, top_p: NDArray[np.float32]
) -> None:
    unsure = np.arange(len(tokens))
    for attempt in count(1):
        drawn = torch.from_numpy(weights.numpy()[np.arange(len(unsure)), tokens[unsure], None])
        # Comparing into floats is vectorised, and into booleans it is not.
        likelier = torch.gt(weights, drawn, out=torch.empty_like(weights)).mul_(weights)
        mass = likelier.sum(1).numpy()
        outside = (mass >= top_p[unsure, 0]) & (mass > 0)
        if not outside.any():
            return
        unsure, weights = unsure[outside], torch.from_numpy(likelier.numpy()[outside])
        tokens[unsure] = race(weights, keys[unsure], attempt)


def _exponential(keys: Integers, counters: Integers) -> NDArray[np.float32]:
    bits = keys[:, None] + counters * INCREMENT
    for shift, multiplier in ROUNDS:
        bits ^= (bits >> shift) & ((1 << 64 - shift) - 1)
        bits *= multiplier
    signed = (bits >> 64 - UNIFORM_BITS).astype(np.float32)
    uniform: NDArray[np.float32] = (signed + (2 ** (UNIFORM_BITS - 1) + 0.5)) / 2**UNIFORM_BITS
    return -np.log(uniform)
