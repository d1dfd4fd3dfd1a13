"""Swaps a stock model's slow layers for equal, faster ones. The trial at load checks them."""

import inspect
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import torch
from torch import nn

from steerline_workers.engine.model import fused
from steerline_workers.engine.model.linear import PackedLinear

_Swap = Callable[[Any, str], nn.Module]

# By class name. Any other layer runs as it is.
_SWAPS: dict[str, _Swap] = {
    "Linear": lambda stock, precision: PackedLinear.of(precision, stock),
    "Conv1D": lambda stock, precision: PackedLinear.of(precision, stock),
    "Dropout": lambda stock, precision: nn.Identity(),
    "NewGELUActivation": lambda stock, precision: fused.TanhGelu(),
    "GPT2Attention": fused.Gpt2Attention,
    "LayerNorm": lambda stock, precision: fused.LayerNorm(stock),
    "T5LayerNorm": lambda stock, precision: fused.RmsNorm(stock),
}
for _llama_like in ("Llama", "Mistral", "Qwen2"):
    _SWAPS |= {
        f"{_llama_like}RMSNorm": lambda stock, precision: fused.RmsNorm(stock),
        f"{_llama_like}MLP": fused.GatedMlp,
        f"{_llama_like}Attention": fused.RotaryAttention,
        f"{_llama_like}RotaryEmbedding": lambda stock, precision: fused.RotaryAngles(stock),
    }


def speed_up(model: nn.Module, precision: str) -> None:
    def swap(place: tuple[nn.Module, str]) -> None:
        stock = getattr(*place)
        setattr(*place, _SWAPS[type(stock).__name__](stock, precision))

    # Packing is single-threaded, and most of a start-up.
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        list(pool.map(swap, list(_swappable(model))))
    if not next(model.parameters()).is_cpu:
        return
    # What is left would otherwise keep the whole checkpoint mapped.
    for tensor in (*model.parameters(), *model.buffers()):
        tensor.data = tensor.data.clone()
    stacks = [module for module in model.modules() if isinstance(module, nn.ModuleList)]
    for module in {model, *(module for stack in stacks for module in stack.modules())}:
        _shorten_calls(module)


def _swappable(parent: nn.Module) -> Iterator[tuple[nn.Module, str]]:
    for name, child in parent.named_children():
        if type(child).__name__ in _SWAPS:
            yield parent, name
        else:
            yield from _swappable(child)


def _shorten_calls(module: nn.Module) -> None:
    """Skips the hooks, decorators and attribute fallbacks that only training needs."""
    vars(module).update(module._modules | module._parameters | module._buffers)
    stock: Any = type(module)
    module.__class__ = _directly_called(stock)


@cache
def _directly_called(stock: Any) -> type[nn.Module]:
    return type(stock.__name__, (stock,), {"__call__": inspect.unwrap(stock.forward)})
