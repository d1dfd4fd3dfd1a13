"""What each linear layer usually reads, which int8 needs so that outliers do not drown the rest."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D


class Usual(NamedTuple):
    """For each unit of a layer's input."""

    mean: Tensor
    spread: Tensor


@contextmanager
def calibrating(stock: nn.Module) -> Iterator[None]:
    """Each linear layer that runs meanwhile is told its `usual` input."""
    with ExitStack() as hooks:
        for layer in stock.modules():
            if isinstance(layer, nn.Linear | Conv1D):
                hooks.enter_context(layer.register_forward_pre_hook(_note))
        yield


def _note(layer: Any, arguments: tuple[Tensor, ...]) -> None:
    # A first token's state is unlike the rest.
    inputs = arguments[0].flatten(end_dim=-2)[1:]
    spread = inputs.std(0)
    # A unit that was quiet in so short a text need not be so in others.
    layer.usual = Usual(inputs.mean(0), spread + spread.mean() / 2 + 1e-12)
