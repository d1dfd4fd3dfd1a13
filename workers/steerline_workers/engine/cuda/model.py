"""A model on a GPU, where a pass is one copy of its plan and one replay of a graph."""

import logging
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from steerline_workers.config import Limits
from steerline_workers.engine.cuda.attention import PlannedBatch, tile_size
from steerline_workers.engine.cuda.graphs import Recorder, compiled_layers, waits_for_device
from steerline_workers.engine.cuda.lookup import KernelLookup
from steerline_workers.engine.cuda.passes import GradientGraphs, ReplayedPasses
from steerline_workers.engine.cuda.plan import Column, Plan
from steerline_workers.engine.model.feeds import Feed, Guesses
from steerline_workers.engine.model.model import Model
from steerline_workers.engine.model.passes import ShiftedReader
from steerline_workers.engine.transfers import staged, upload

logger = logging.getLogger(__name__)


class CudaModel(Model):
    lookup_type = KernelLookup
    runs_ahead = True

    def __post_init__(self) -> None:
        self._graphs: dict[int, tuple[Callable[[], None], Tensor]] = {}
        self._gradient_graphs: GradientGraphs | None = None

    def open(self, cache_tokens: int, limits: Limits, *, compiles: bool) -> None:
        super().open(cache_tokens, limits, compiles=compiles)
        sizes = _graph_sizes(limits.max_rows + limits.prompt_chunk)
        listed = limits.max_rows * min(self.family.context, cache_tokens) * (1 + self.has_encoder)
        # While this is empty, a pass touches no slot.
        self._plan = torch.zeros(
            sizes[-1] * len(Column) + listed, dtype=torch.int32, device=self.device
        )
        with torch.inference_mode():
            if waits_for_device(partial(self._decode, self._plan, sizes[0])):
                logger.warning("%s runs without CUDA graphs, so slowly", self.name)
                return
            recorder = Recorder()
            with compiled_layers(self.family.decoder) if compiles else nullcontext():
                # The largest first, so that the others fit in its memory.
                for size in reversed(sizes):
                    work = partial(self._decode, self._plan, size)
                    recorder.rehearse(work)
                    self._graphs[size] = recorder.record(work)
        self._gradient_graphs = GradientGraphs(self)

    def read(
        self, feeds: Sequence[Feed], guesses: Guesses | None = None
    ) -> tuple[Tensor, list[int]]:
        branches = guesses.branches if guesses else ()
        plan = Plan(feeds, branches)
        # No graph holds an adapter's products, or inserted layers.
        graphs = {} if any(feed.adapters or feed.recall for feed in feeds) else self._graphs
        size = min((size for size in graphs if size >= plan.count), default=plan.count)
        array = plan.array(size, tile_size(self.cache))
        # What the scheduler admits always fits. The trial at load may not, under low limits.
        is_recorded = size in graphs and len(array) <= len(self._plan)
        if is_recorded:
            on_device = self._plan
            on_device[: len(array)].copy_(staged(array), non_blocking=True)
        else:
            on_device = upload(array, self.device, np.int32)
        lines = _lines(on_device, plan.count)
        if guesses:
            self._fill_in(lines[: plan.guessed], guesses)
        if is_recorded:
            replay, states = self._graphs[size]
            replay()
        else:
            with self.changed_for(feeds, plan.guessed):
                states = self._decode(on_device, size)
        if any(feed.keeps_states for feed in feeds) or any(each.are_trials for each in branches):
            self.keep_states(states[: plan.count], lines[:, Column.SLOT])
        return states, plan.ends

    def shifted_reader(self, feeds: Sequence[Feed]) -> ShiftedReader:
        if self._gradient_graphs and not any(feed.adapters for feed in feeds):
            return ReplayedPasses(self._gradient_graphs, feeds)
        return super().shifted_reader(feeds)

    def _fill_in(self, lines: Tensor, guesses: Guesses) -> None:
        columns = lines.unbind(1)
        parents, tokens = (
            part.index_select(0, columns[Column.GUESS])
            for part in (guesses.parents, guesses.tokens)
        )
        # A row with no candidate left guesses any id, perhaps one with no embedding.
        columns[Column.TOKEN].copy_(tokens.clamp_max_(self.vocabulary.size - 1))
        columns[Column.START].add_(parents.mul_(columns[Column.LENGTH]))

    def _decode(self, plan: Tensor, size: int) -> Tensor:
        columns = _lines(plan, size).T.to(torch.long, memory_format=torch.contiguous_format)
        batch = PlannedBatch(plan, self.cache, self._bias)
        return self.family.decode(columns[Column.TOKEN], columns[Column.POSITION], batch)

    @cached_property
    def _bias(self) -> Tensor | None:
        if not (bias := self.family.decoder_bias):
            return None
        return bias(torch.arange(self.family.context, device=self.device)[None])[0].contiguous()


def _lines(plan: Tensor, count: int) -> Tensor:
    return plan[: count * len(Column)].view(count, -1)


def _graph_sizes(most: int) -> list[int]:
    """Powers of two while reading the weights takes all the time, then closer steps."""
    sizes = [2]
    while sizes[-1] < most:
        last = sizes[-1]
        sizes.append(last + (last if last < 32 else 32 if last < 448 else 64 * (1 + last // 640)))
    return sizes
