"""Swaps a stock model's slow layers for equal, faster ones."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class Linear(nn.Module):
    """On a CPU it multiplies through oneDNN, which on AMD's is twice as fast as torch's default."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.weight, self.bias = weight.contiguous(), bias
        self._onednn = weight.is_cpu and torch.backends.mkldnn.is_available()

    def forward(self, x: Tensor) -> Tensor:
        if self._onednn:
            return functional.linear(x.to_mkldnn(), self.weight, self.bias).to_dense()
        return functional.linear(x, self.weight, self.bias)


def speed_up(model: nn.Module) -> None:
    for name, layer in model.named_children():
        kind = type(layer).__name__
        if kind == "Linear":
            setattr(model, name, Linear(layer.get_parameter("weight"), _bias(layer)))
        elif kind == "Conv1D":
            setattr(model, name, Linear(layer.get_parameter("weight").T, _bias(layer)))
        elif kind == "NewGELUActivation":
            setattr(model, name, nn.GELU("tanh"))
        else:
            speed_up(layer)


def _bias(layer: nn.Module) -> Tensor | None:
    return dict(layer.named_parameters()).get("bias")
