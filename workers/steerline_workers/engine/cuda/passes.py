"""A gradient control's forward and backward passes, replayed from graphs."""

from collections.abc import Sequence
from functools import lru_cache

import torch
from torch import Tensor
from triton import next_power_of_2

from steerline_workers.engine.cuda.graphs import Recorder
from steerline_workers.engine.model.feeds import Feed
from steerline_workers.engine.model.model import Model
from steerline_workers.engine.model.passes import LastTokens, Passes, Shift

# Shapes are rounded up to powers of two, from these, so that a few graphs serve every request.
_LEAST_WIDTH, _LEAST_GRADIENTS = 256, 4
_MOST_GRAPHS = 24


class _Graphs:
    """Both passes for one shape, with the tensors that they read and write."""

    def __init__(
        self, model: Model, recorder: Recorder, rows: int, widths: tuple[int, int], rank: int
    ) -> None:
        geometry, device = model.cache.geometry, model.device
        self.last = LastTokens(
            *(torch.zeros(rows, dtype=torch.long, device=device) for _ in range(2)),
            *(torch.zeros(rows, width, dtype=torch.int32, device=device) for width in widths),
        )
        shape = 2, geometry.layers, rows, geometry.key_heads, rank
        self.shift = Shift(*(
            torch.zeros(*shape, size, dtype=geometry.dtype, device=device)
            for size in (widths[0], geometry.head_size)
        ))  # fmt: skip
        self.to_logits = torch.zeros(rows, model.vocabulary.size, device=device)

        def forward() -> tuple[Passes, Tensor]:
            passes = Passes(model, self.last)
            return passes, passes.forward(self.shift, differentiable=True)

        recorder.rehearse(lambda: forward()[0].backward(self.to_logits))
        self.forward, (passes, self.logits) = recorder.record(forward)
        self.backward, self.gradient = recorder.record(lambda: passes.backward(self.to_logits))


class GradientGraphs:
    """One model's graphs. Each is recorded when its shape first comes up."""

    def __init__(self, model: Model) -> None:
        self.model, recorder = model, Recorder()
        self.of_shape = lru_cache(_MOST_GRAPHS)(lambda *shape: _Graphs(model, recorder, *shape))
        self.user: object = None
        """Whose forward pass the shared memory holds."""


class ReplayedPasses:
    def __init__(self, graphs: GradientGraphs, feeds: Sequence[Feed]) -> None:
        self._all, self._rows = graphs, len(feeds)
        padded = [*feeds, *[feeds[0]] * (next_power_of_2(len(feeds)) - len(feeds))]
        self._last = LastTokens.of(padded, graphs.model.device, _width)

    def forward(self, shift: Shift | None, *, differentiable: bool) -> Tensor:
        self._shift = shift
        self._replay_forward()
        return self._graphs.logits[: self._rows].clone()

    def backward(self, to_logits: Tensor) -> Shift:
        if self._all.user is not self:
            self._replay_forward()
        self._graphs.to_logits[: self._rows] = to_logits
        self._graphs.backward()
        whole = self._graphs.gradient
        return Shift(whole.places[:, :, : self._rows], whole.directions[:, :, : self._rows])

    def _replay_forward(self) -> None:
        last, shift, geometry = self._last, self._shift, self._all.model.cache.geometry
        group, rank = geometry.heads // geometry.key_heads, shift.places.shape[4] if shift else 0
        room = group * max(next_power_of_2(-(-rank // group)), _LEAST_GRADIENTS)
        widths = last.own.shape[1], last.source.shape[1]
        graphs = self._graphs = self._all.of_shape(len(last.tokens), widths, room)
        for fixed, own in zip(graphs.last, last, strict=True):
            fixed.copy_(own)
        graphs.shift.places.zero_()
        graphs.shift.directions.zero_()
        if shift:
            graphs.shift.places[:, :, : self._rows, :, :rank] = shift.places
            graphs.shift.directions[:, :, : self._rows, :, :rank] = shift.directions
        graphs.forward()
        self._all.user = self


def _width(length: int) -> int:
    return int(max(next_power_of_2(length), _LEAST_WIDTH))
