"""Linear layers on packed weights: the only file that uses torch's private CPU operators.

On a CPU, stock matrix products repack their weights on every call, which dominates a small batch.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers.pytorch_utils import Conv1D

_MOST_TRANSPOSED = 1 << 23


class _Product(NamedTuple):
    apply: Callable[[Tensor], Tensor]
    unpack: Callable[[], Tensor]


def has_float16_weights(device: torch.device) -> bool:
    """Whether the device can multiply float16 weights in float32 arithmetic."""
    return device.type == "cpu" and torch.backends.quantized.engine in ("x86", "fbgemm")


def _pack(weight: Tensor, bias: Tensor | None, half: bool) -> _Product:
    weight = weight.contiguous()
    # A copy lets the checkpoint's memory map close.
    bias = None if bias is None else bias.clone()
    if half:
        ops = torch.ops.quantized
        packed = ops.linear_prepack_fp16(weight, bias)
        multiply = ops.linear_dynamic_fp16.default._op
        return _Product(lambda x: multiply(x, packed), lambda: ops.linear_unpack_fp16(packed)[0])
    if weight.is_cpu and torch.backends.mkldnn.is_available():
        packed = torch.ops.mkldnn._reorder_linear_weight(weight, 32)
        multiply = torch.ops.mkldnn._linear_pointwise.default._op
        return _Product(lambda x: multiply(x, packed, bias, "none", [], ""), packed.to_dense)
    if bias is not None and bias.dtype != weight.dtype:
        return _Product(lambda x: torch.mm(x, weight.T, bias.dtype).add_(bias), lambda: weight)
    # The compiler takes a parameter's shape as fixed.
    weight = nn.Parameter(weight, requires_grad=False)
    return _Product(lambda x: functional.linear(x, weight, bias), lambda: weight)


class Delta(NamedTuple):
    """Adds `x @ down @ up` for the tokens that `mask` marks, or for all."""

    down: Tensor
    up: Tensor
    mask: Tensor | None


class PackedLinear(nn.Module):
    """`x @ weight.T + bias` for a frozen weight, differentiable in `x`.

    On a GPU, a float32 bias gives float32 results whatever the weight's type.
    """

    # T5 looks at this to choose a dtype.
    weight = None
    deltas: Sequence[Delta] = ()

    def __init__(self, weight: Tensor, bias: Tensor | None, *, half: bool) -> None:
        super().__init__()
        self._half = half
        self.shapes: dict[str, tuple[int, ...]] = {}
        """By path, those of the stock layers whose outputs it joins."""
        self.multiply, self._unpack = _pack(weight, bias, half)

    @classmethod
    def of(cls, *layers: Any, half: bool) -> Self:
        """Stock layers that read the same input, each of which has been told its `path`."""
        weights = [each.weight.T if isinstance(each, Conv1D) else each.weight for each in layers]
        bias = None if layers[0].bias is None else torch.cat([each.bias for each in layers])
        packed = cls(weights[0] if len(layers) == 1 else torch.cat(weights), bias, half=half)
        packed.shapes = {each.path: w.shape for each, w in zip(layers, weights, strict=True)}
        return packed

    @cached_property
    def multiply_transposed(self) -> Callable[[Tensor], Tensor]:
        """Packed on first use, as it doubles the layer's memory and only gradients need it."""
        weight = self._unpack()
        if not weight.is_cpu:
            return lambda x: x.to(weight.dtype) @ weight
        # In parts, as an output layer's transposed copy would be a large share of all memory.
        columns = weight.split(max(_MOST_TRANSPOSED // len(weight) // 64, 1) * 64, 1)
        parts = [_pack(part.T, None, self._half).apply for part in columns]
        return parts[0] if len(parts) == 1 else lambda x: torch.cat([p(x) for p in parts], -1)

    def forward(self, x: Tensor) -> Tensor:
        y = _differentiable(x, self) if x.requires_grad else self.multiply(x)
        for down, up, mask in self.deltas:
            y = y + (x @ down if mask is None else x @ down * mask) @ up
        return y

    __call__ = forward


class _Differentiable(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, layer: PackedLinear) -> Tensor:
        ctx.layer = layer
        return layer.multiply(x)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return ctx.layer.multiply_transposed(gradient), None


_differentiable: Callable[[Tensor, PackedLinear], Tensor] = _Differentiable.apply
