"""What a gradient control sees of a model."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize

from steerline_workers.engine.model.allocator import give_back_free_memory
from steerline_workers.engine.model.cache import PADDING_SLOT
from steerline_workers.engine.model.feeds import Feed
from steerline_workers.engine.model.linear import PackedLinear
from steerline_workers.engine.model.lookup import slot_table
from steerline_workers.engine.model.model import Model
from steerline_workers.engine.model.passes import Passes, Shift
from steerline_workers.engine.transfers import upload


class Past:
    """Some rows' cached past, and their last tokens, which can be read again on top of it."""

    def __init__(self, model: Model, feeds: Sequence[Feed], prefix_lengths: Sequence[int]) -> None:
        self._model, self._feeds, self._prefix_lengths = model, feeds, prefix_lengths
        self._reader = model.shifted_reader(feeds)
        self.zeros_by_layer = torch.zeros(model.cache.geometry.layers, device=model.device)

    def logits(self, shift: Shift | None, *, differentiable: bool = False) -> Tensor:
        """The next token's logits, [rows, vocabulary], with `shift` added to the past."""
        self._logits = self._reader.forward(shift, differentiable=differentiable)
        return self._logits.requires_grad_() if differentiable else self._logits

    def mean_states(self, probabilities: Tensor) -> Tensor:
        """Each text's mean unit state, were its next token this blend of tokens. Differentiable."""
        passes, sums = self._one_step_on
        state = passes.states(self._model.blend_embeddings(probabilities))
        counts = [[len(feed.slots) + 1 - skipped] for feed, skipped in self._texts()]
        return (sums + normalize(state.float())) / upload(counts, sums.device)

    def gradient(self, loss: Tensor, window: Tensor) -> Shift:
        """The gradient of a loss on the last logits, for each row's latest `window` positions."""
        whole = self._reader.backward(torch.autograd.grad(loss, self._logits)[0])
        distances = torch.arange(whole.places.shape[-1], device=window.device)
        inside = ((distances > 0) & (distances <= window)).float()
        return Shift(whole.places * inside[:, None, None], whole.directions.to(inside, copy=True))

    @cached_property
    def _one_step_on(self) -> tuple[Passes, Tensor]:
        model = self._model
        longer = [feed._replace(slots=np.append(feed.slots, PADDING_SLOT)) for feed in self._feeds]
        table = slot_table([feed.slots[skipped:] for feed, skipped in self._texts()])
        sums = embedding_bag(upload(table, model.device), model.cache.states.as_rows, mode="sum")
        return Passes.of(model, longer), sums

    def _texts(self) -> Iterator[tuple[Feed, int]]:
        return zip(self._feeds, self._prefix_lengths, strict=True)


def prepare_gradients(model: Model) -> Iterator[None]:
    """Packs the transposed weights a layer at a time, so that the first gradient stalls no one."""
    if model.device.type != "cpu":
        return
    for layer in (model.output_layer, *model.family.decoder.modules()):
        if isinstance(layer, PackedLinear) and "multiply_transposed" not in vars(layer):
            _ = layer.multiply_transposed
            give_back_free_memory()
            yield
