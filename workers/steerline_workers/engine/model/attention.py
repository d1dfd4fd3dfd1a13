"""The attention function that stock models call, and the batches that it serves.

A batch is one flat run of tokens from many sequences, so linear layers see no padding.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, Protocol

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from steerline_workers.engine.model.lookup import Bias

IMPLEMENTATION = "steerline"


class Batch(Protocol):
    """Queries, keys, values and results are [tokens, heads, size]."""

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        """Self-attention."""

    def attend_source(self, layer: int, query: Tensor, scale: float) -> Tensor:
        """Cross-attention."""


@torch.compiler.disable
def attend(
    module: nn.Module, batch: Batch, query: Tensor, key: Tensor, value: Tensor, scale: float
) -> Tensor:
    """Left out of compiled code, so that one compilation serves every layer and batch."""
    return batch.attend(vars(module)["layer_idx"], query, key, value, scale)


@torch.compiler.disable
def _attention(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    scaling: float,
    batch: Batch,
    **_: Any,
) -> tuple[Tensor, None]:
    layer, queries = vars(module)["layer_idx"], query[0].transpose(0, 1)
    if vars(module).get("is_cross_attention"):
        return batch.attend_source(layer, queries, scaling)[None], None
    keys, values = key[0].transpose(0, 1), value[0].transpose(0, 1)
    return batch.attend(layer, queries, keys, values, scaling)[None], None


AttentionInterface.register(IMPLEMENTATION, _attention)


class EncoderBatch:
    """Lets each token see the whole of its own source."""

    def __init__(self, lengths: Sequence[int], bias: Bias | None, device: torch.device) -> None:
        self.spans = [slice(*ends) for ends in pairwise(accumulate(lengths, initial=0))]
        self._masks = [
            bias(places[:, None] - places).transpose(0, 1)[None].contiguous() if bias else None
            for places in (torch.arange(length, device=device) for length in lengths)
        ]

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        return joined([
            attend_densely(query[span], key[span], value[span], mask, scale)
            for span, mask in zip(self.spans, self._masks, strict=True)
        ])  # fmt: skip


def attend_densely(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, scale: float
) -> Tensor:
    query, key, value = (part.transpose(0, 1)[None] for part in (query, key, value))
    result = scaled_dot_product_attention(query, key, value, mask, scale=scale, enable_gqa=True)
    return result[0].transpose(0, 1)


def joined(parts: list[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts)
