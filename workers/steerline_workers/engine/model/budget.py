"""Shares memory among the models' caches."""

from collections.abc import Sequence

import torch

from steerline_workers.config import CPU_CACHE_BYTES, Limits
from steerline_workers.engine.model.model import Model

# For graphs, gradients, controllers, scorers and training.
_GPU_SHARE_LEFT = 0.2
# A step holds about this many tensors of scores at once.
_SCORE_COPIES = 8


def cache_tokens(models: Sequence[Model], budget: int | None, limits: Limits) -> list[int]:
    """Each model's capacity. The weights must be loaded by now."""
    on_gpu = models[0].device.type == "cuda"
    # Loading leaves the stock layers' memory with torch.
    torch.cuda.empty_cache()
    if budget is None and on_gpu:
        share = _free_for_caches(models, limits) // len(models)
        # A GPU's memory is taken at once, so none is taken that the rows could never fill.
        return [
            min(_tokens(model, share, _inserted_bytes(model)), limits.max_rows * _longest(model))
            for model in models
        ]
    share = (CPU_CACHE_BYTES if budget is None else budget) // len(models)
    return [_tokens(model, share) for model in models]


def _free_for_caches(models: Sequence[Model], limits: Limits) -> int:
    free = torch.cuda.mem_get_info()[0]
    scores = limits.max_rows * max(model.vocabulary.size for model in models)
    left = _GPU_SHARE_LEFT * free + _SCORE_COPIES * scores * torch.float32.itemsize
    return int(free - min(left, free / 2))


def _tokens(model: Model, size: int, more_for_each: int = 0) -> int:
    # One slot is padding.
    return max(size // (model.cache.geometry.bytes_per_slot + more_for_each) - 1, 0)


def _inserted_bytes(model: Model) -> int:
    """A slot's share of `Cache.inserted`, which only decoder-only models come to make."""
    geometry = model.cache.geometry
    return 0 if model.has_encoder else 2 * geometry.state_size * geometry.dtype.itemsize


def _longest(model: Model) -> int:
    """The most slots that a row needs: its text, any source, and a trial in two passes."""
    return model.family.context * (1 + model.has_encoder) + 2
