"""The best few of each row's scores."""

import torch
from torch import Tensor

BLOCK = 128
"""Scores are a whole number of blocks wide."""


def top_k(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The k best scores and their tokens, best first.

    They lie within the k best blocks. A block's maximum is vectorised, and a top-k is not.
    """
    if k == 1 and scores.is_cuda:
        return scores.max(1, keepdim=True)
    blocks = scores.unflatten(1, (-1, BLOCK))
    if 4 * k > blocks.shape[1]:
        return scores.topk(min(k, scores.shape[1]))
    best_blocks = blocks.amax(2).topk(k).indices
    values, places = blocks.take_along_dim(best_blocks[..., None], 1).flatten(1).topk(k)
    return values, torch.add(places % BLOCK, best_blocks.gather(1, places // BLOCK), alpha=BLOCK)


def lowest_by_weight(keys: Tensor, weights: Tensor, mass: Tensor) -> Tensor:
    """Marks each row's lowest keys, as many as together weigh less than its `mass`, [rows, 1]."""
    # NumPy's sort is vectorised, and ten times as fast as torch's on a CPU.
    order = torch.from_numpy(keys.numpy().argsort()) if keys.is_cpu else keys.argsort()
    sums = weights.gather(1, order).cumsum(1)
    count = torch.searchsorted(sums, mass.minimum(sums[:, -1:]))
    return keys < keys.gather(1, order.gather(1, count))
