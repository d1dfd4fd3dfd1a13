"""Random draws that depend only on a row's seed, sample and step, made for all rows at once."""

import hashlib
import struct
from collections.abc import Sequence

import torch
from torch import Tensor

from steerline_workers.engine.ranking import BLOCK
from steerline_workers.engine.rows import Row

# SplitMix64's increment, and its rounds of shift and multiplier, as signed 64-bit numbers.
_INCREMENT = 0x9E3779B97F4A7C15 - 2**64
_ROUNDS = ((30, 0xBF58476D1CE4E5B9 - 2**64), (27, 0x94D049BB133111EB - 2**64))
_UNIFORM_BITS = 23


def draw(weights: Tensor, rows: Sequence[Row], attempt: int = 0) -> Tensor:
    """One token for each row, [rows, 1], in proportion to its weights.

    Blocks race with exponential clocks, then the winner's tokens do. That takes hundreds of
    random numbers, not one for each token, and unlike a cumulative sum it gives the same token
    when batching moves the weights by a rounding error.
    """
    blocks = weights.unflatten(1, (-1, BLOCK))
    clocks = _exponential(rows, attempt, BLOCK + blocks.shape[1], weights.device)
    block = (blocks.sum(2) / clocks[:, BLOCK:]).argmax(1, keepdim=True)
    inside = blocks.take_along_dim(block[..., None], 1)[:, 0]
    return torch.add((inside / clocks[:, :BLOCK]).argmax(1, keepdim=True), block, alpha=BLOCK)


def _exponential(rows: Sequence[Row], attempt: int, count: int, device: torch.device) -> Tensor:
    keys = torch.tensor([[_key(row, attempt)] for row in rows], device=device)
    bits = keys.add(torch.arange(count, device=device), alpha=_INCREMENT)
    for shift, multiplier in _ROUNDS:
        bits ^= (bits >> shift) & ((1 << 64 - shift) - 1)
        bits *= multiplier
    signed = (bits >> 64 - _UNIFORM_BITS).float()
    return signed.add_(2 ** (_UNIFORM_BITS - 1) + 0.5).div_(2**_UNIFORM_BITS).log_().neg_()


def _key(row: Row, attempt: int) -> int:
    counters = struct.pack("<4Q", row.request.seed, row.index, len(row.tokens), attempt)
    return int.from_bytes(hashlib.blake2b(counters, digest_size=8).digest(), "little", signed=True)
