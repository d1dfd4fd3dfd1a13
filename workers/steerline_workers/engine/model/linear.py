"""Linear layers on packed weights: the only file that uses torch's private CPU operators.

On a CPU, stock matrix products repack their weights on every call, which dominates a small batch.
"""

import warnings
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers.pytorch_utils import Conv1D

from steerline_workers.engine.model.calibration import Usual

HALVED = ("float16", "int8")
"""The precisions in which weights that are not int8 are float16."""
_MOST_TRANSPOSED = 1 << 23


class _Product(NamedTuple):
    apply: Callable[[Tensor], Tensor]
    unpack: Callable[[], Tensor]


def has_float16_weights(device: torch.device) -> bool:
    """Whether the device can multiply float16 weights in float32 arithmetic."""
    return device.type == "cpu" and torch.backends.quantized.engine in ("x86", "fbgemm")


def _pack(weight: Tensor, bias: Tensor | None, precision: str) -> _Product:
    weight = weight.contiguous()
    # A copy lets the checkpoint's memory map close.
    bias = None if bias is None else bias.clone()
    if precision in HALVED:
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


def _pack_int8(weight: Tensor, bias: Tensor | None, usual: Usual) -> _Product:
    """Each token has its own scale, so that no request's text depends on the others'.

    Inputs are centred, and share their spread with the weights as in SmoothQuant.
    """
    sizes = weight.square().mean(0).sqrt()
    gain = ((sizes + 1e-3 * sizes.mean()) / usual.spread).sqrt()
    shift, offset = -usual.mean * gain, weight @ usual.mean + (0 if bias is None else bias)
    weight = (weight / gain).contiguous()
    steps = weight.abs().amax(1).clamp(1e-30) / 127
    with warnings.catch_warnings(action="ignore"):
        zeros = torch.zeros(len(steps), dtype=torch.long)
        rounded = torch.quantize_per_channel(weight, steps, zeros, 0, torch.qint8)
    ops = torch.ops.quantized
    packed = ops.linear_prepack(rounded, None)
    multiply = ops.linear_with_input_q_dq_qweight_dq_output_fp32.default._op
    # Without VNNI, sums of 8-bit products overflow.
    most = 127 if torch.cpu._is_vnni_supported() else 63

    def apply(x: Tensor) -> Tensor:
        x = torch.addcmul(shift, x, gain)
        scale = x.abs().amax(-1, True)
        return torch.addcmul(offset, multiply(x.div_(scale), 1 / most, most + 1, packed), scale)

    return _Product(apply, lambda: ops.linear_unpack(packed)[0].dequantize() * gain)


class Delta(NamedTuple):
    """Adds `x @ down @ up` for the tokens that `mask` marks, or for all."""

    down: Tensor
    up: Tensor
    mask: Tensor | None


class PackedLinear(nn.Module):
    """`x @ weight.T + bias` for a frozen weight, differentiable in `x`.

    On a GPU, a float32 bias gives float32 results whatever the weight's type. A layer whose
    `usual` input is given works in int8.
    """

    # T5 looks at this to choose a dtype.
    weight = None
    deltas: Sequence[Delta] = ()

    def __init__(
        self, weight: Tensor, bias: Tensor | None, precision: str, usual: Usual | None = None
    ) -> None:
        super().__init__()
        self._precision = precision
        self.shapes: dict[str, tuple[int, ...]] = {}
        """By path, those of the stock layers whose outputs it joins."""
        self.multiply, self._unpack = (
            _pack_int8(weight, bias, usual) if usual else _pack(weight, bias, precision)
        )

    @classmethod
    def of(cls, precision: str, *layers: Any) -> Self:
        """Stock layers that read the same input, each of which has been told its `path`."""
        weights = [each.weight.T if isinstance(each, Conv1D) else each.weight for each in layers]
        bias = None if layers[0].bias is None else torch.cat([each.bias for each in layers])
        weight = weights[0] if len(layers) == 1 else torch.cat(weights)
        packed = cls(weight, bias, precision, getattr(layers[0], "usual", None))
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
        parts = [_pack(part.T, None, self._precision).apply for part in columns]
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
