"""What a gradient control sees of a model."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from steerline_workers.engine.model.allocator import give_back_free_memory
from steerline_workers.engine.model.feeds import Feed
from steerline_workers.engine.model.linear import PackedLinear
from steerline_workers.engine.model.model import Model
from steerline_workers.engine.model.passes import Shift


class Past:
    """Some rows' cached past, and their last tokens, which can be read again on top of it."""

    def __init__(self, model: Model, feeds: Sequence[Feed]) -> None:
        self._reader = model.shifted_reader(feeds)
        self.zeros_by_layer = torch.zeros(model.cache.geometry.layers, device=model.device)

    def logits(self, shift: Shift | None, *, differentiable: bool = False) -> Tensor:
        """The next token's logits, [rows, vocabulary], with `shift` added to the past."""
        self._logits = self._reader.forward(shift, differentiable=differentiable)
        return self._logits.requires_grad_() if differentiable else self._logits

    def gradient(self, loss: Tensor, window: Tensor) -> Shift:
        """The gradient of a loss on the last logits, for each row's latest `window` positions."""
        whole = self._reader.backward(torch.autograd.grad(loss, self._logits)[0])
        distances = torch.arange(whole.places.shape[-1], device=window.device)
        inside = ((distances > 0) & (distances <= window)).float()
        return Shift(whole.places * inside[:, None, None], whole.directions.to(inside, copy=True))


def prepare_gradients(model: Model) -> Iterator[None]:
    """Packs the transposed weights a layer at a time, so that the first gradient stalls no one."""
    if model.device.type != "cpu":
        return
    for layer in (model.output_layer, *model.family.decoder.modules()):
        if isinstance(layer, PackedLinear) and "multiply_transposed" not in vars(layer):
            _ = layer.multiply_transposed
            give_back_free_memory()
            yield
