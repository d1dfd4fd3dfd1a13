"""The best few of each row's scores."""

import torch
from torch import Tensor

BLOCK = 128
"""Scores are a whole number of blocks wide."""
_BINS = 2048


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


def outside_lowest(keys: Tensor, weights: Tensor, mass: Tensor) -> Tensor:
    """0 for each row's lowest keys, as many as weigh less than its `mass`, and 1 for the others.

    Two rounds of histograms find the edge to a four-millionth of the keys' range, which must be
    finite. On a CPU that takes a fifth of the time of a sort.
    """
    lowest, highest = keys.amin(1, keepdim=True), keys.amax(1, keepdim=True)
    places = (keys - lowest).mul_((_BINS - 1) / (highest - lowest).clamp_min(1e-20))
    edge = _edge(places, weights, mass)
    # The edge's bin is spread over all but the first bin and the last.
    places.sub_(edge).mul_(_BINS - 2).add_(1).clamp_(0, _BINS - 1)
    edge = _edge(places, weights, mass).clamp_(1, _BINS - 2)
    return torch.ge(places, edge, out=places)


def keep_only(scores: Tensor, marks: Tensor) -> Tensor:
    """In place, by marks of 0 and 1, which it uses up. Booleans would not be vectorised."""
    return scores.sub_(marks.reciprocal_().sub_(1))


def _edge(places: Tensor, weights: Tensor, mass: Tensor) -> Tensor:
    # A NaN has no bin, and on a GPU a bad index stops the device.
    bins = places.long() if places.is_cpu else places.nan_to_num().long()
    sums = weights.new_zeros(len(places), _BINS).scatter_add_(1, bins, weights).cumsum(1)
    return torch.searchsorted(sums, mass.minimum(sums[:, -1:] * (1 - 1e-5))).float()
