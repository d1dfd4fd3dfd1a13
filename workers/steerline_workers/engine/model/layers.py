"""Swaps a stock model's slow layers for equal, faster ones."""

from concurrent.futures import ThreadPoolExecutor

import torch
from torch import nn
from transformers.activations import NewGELUActivation
from transformers.pytorch_utils import Conv1D

from steerline_workers.engine.model.linear import PackedLinear


def speed_up(model: nn.Module, *, half: bool) -> None:
    def swap(place: tuple[nn.Module, str, nn.Module]) -> None:
        parent, name, layer = place
        if type(layer) is nn.Linear:
            setattr(parent, name, PackedLinear(layer.weight, layer.bias, half=half))
        elif type(layer) is Conv1D:
            setattr(parent, name, PackedLinear(layer.weight.T, layer.bias, half=half))
        elif type(layer) is NewGELUActivation:
            setattr(parent, name, nn.GELU(approximate="tanh"))

    places = [(parent, *child) for parent in model.modules() for child in parent.named_children()]
    # Packing is single-threaded, and most of a start-up.
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        list(pool.map(swap, places))
    # What is left would otherwise keep the whole checkpoint mapped.
    for tensor in (*model.parameters(), *model.buffers()):
        tensor.data = tensor.data.clone()
