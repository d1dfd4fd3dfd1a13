"""Stand-ins for stock layers that give the same result in far fewer tensor operations.

With one row, a small model spends more time starting operations than computing them.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from steerline_workers.engine.model.attention import Batch, attend
from steerline_workers.engine.model.linear import PackedLinear

_GELU_SCALE = 2 * math.sqrt(2 / math.pi)


class TanhGelu(nn.Module):
    """As a sigmoid, which torch's CPU kernels compute three times as fast as a tanh."""

    _scale = torch.tensor(_GELU_SCALE)

    def forward(self, x: Tensor) -> Tensor:
        if x.requires_grad or not x.is_cpu:
            return functional.gelu(x, approximate="tanh")
        inner = torch.addcmul(self._scale, x, x, value=0.044715 * _GELU_SCALE)
        return inner.mul_(x).sigmoid_().mul_(x)


class LayerNorm(nn.Module):
    def __init__(self, stock: nn.LayerNorm) -> None:
        super().__init__()
        self.weight, self.bias = stock.weight, stock.bias
        self._shape, self._epsilon = stock.normalized_shape, stock.eps

    def forward(self, x: Tensor) -> Tensor:
        return torch.layer_norm(x, self._shape, self.weight, self.bias, self._epsilon)


class RmsNorm(nn.Module):
    def __init__(self, stock: Any) -> None:
        super().__init__()
        size = len(stock.weight)
        self._weight, self._epsilon = stock.weight, stock.variance_epsilon
        self._gain = stock.weight * math.sqrt(size)
        self._floor = stock.weight.new_tensor(math.sqrt(size * stock.variance_epsilon))

    def forward(self, x: Tensor) -> Tensor:
        if x.is_cuda:
            return functional.rms_norm(x, x.shape[-1:], self._weight, self._epsilon)
        length = torch.linalg.vector_norm(x, 2, -1, True)
        return torch.mul(x / length.hypot(self._floor), self._gain)


class GatedMlp(nn.Module):
    """The gate and the up projection in one product."""

    def __init__(self, stock: Any, precision: str) -> None:
        super().__init__()
        self.gate_and_up = PackedLinear.of(precision, stock.gate_proj, stock.up_proj)
        self.down = PackedLinear.of(precision, stock.down_proj)
        self.activation = stock.act_fn

    def forward(self, x: Tensor) -> Tensor:
        gate, up = self.gate_and_up(x).chunk(2, -1)
        return self.down(self.activation(gate) * up)


class Gpt2Attention(nn.Module):
    """Its heads stay in the order that the batch takes."""

    def __init__(self, stock: Any, precision: str) -> None:
        super().__init__()
        self.project = PackedLinear.of(precision, stock.c_attn)
        self.output = PackedLinear.of(precision, stock.c_proj)
        self.layer_idx, self._scale = stock.layer_idx, stock.scaling
        self._shape = -1, 3, stock.num_heads, stock.head_dim

    def forward(self, hidden_states: Tensor, batch: Batch, **_: Any) -> tuple[Tensor, None]:
        queries, keys, values = self.project(hidden_states).view(self._shape).unbind(1)
        attended = attend(self, batch, queries, keys, values, self._scale)
        return self.output(attended.reshape_as(hidden_states)), None


class RotaryAttention(nn.Module):
    """Queries, keys and values from one product, and the first two rotated together."""

    def __init__(self, stock: Any, precision: str) -> None:
        super().__init__()
        self.project = PackedLinear.of(precision, stock.q_proj, stock.k_proj, stock.v_proj)
        self.output = PackedLinear.of(precision, stock.o_proj)
        self.layer_idx, self._scale, self._size = stock.layer_idx, stock.scaling, stock.head_dim
        heads, key_heads = (len(each.weight) // self._size for each in (stock.q_proj, stock.k_proj))
        self._turned_and_values = heads + key_heads, key_heads
        self._queries_and_keys = heads, key_heads

    def forward(
        self,
        hidden_states: Tensor,
        position_embeddings: tuple[Tensor, Tensor],
        batch: Batch,
        **_: Any,
    ) -> tuple[Tensor, None]:
        cos, signed_sin = position_embeddings
        count = len(cos)
        heads = self.project(hidden_states).view(count, -1, self._size)
        turned, values = heads.split_with_sizes(self._turned_and_values, 1)
        turned = torch.addcmul(turned * cos, turned.roll(self._size // 2, 2), signed_sin)
        queries, keys = turned.split_with_sizes(self._queries_and_keys, 1)
        attended = attend(self, batch, queries, keys, values, self._scale)
        return self.output(attended.reshape(1, count, -1)), None


class RotaryAngles(nn.Module):
    """The stock angles, in the form that `RotaryAttention` takes."""

    def __init__(self, stock: nn.Module) -> None:
        super().__init__()
        self.stock = stock

    def forward(self, x: Tensor, position_ids: Tensor) -> tuple[Tensor, Tensor]:
        cos, sin = (part.transpose(0, 1) for part in self.stock(x, position_ids))
        first, second = sin.chunk(2, -1)
        return cos, torch.cat((-first, second), -1)
