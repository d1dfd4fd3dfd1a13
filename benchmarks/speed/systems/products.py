"""The ceiling: the engine's products with its weights, as it makes them, and nothing else."""

import gc
import time
from collections.abc import Callable
from functools import cache, partial

import torch
from torch import Tensor

from benchmarks.speed.systems.in_process import InProcess
from benchmarks.speed.tasks import Run, Task
from steerline_workers.engine.model.linear import PackedLinear

_Multiply = Callable[[Tensor], Tensor]


class Products(InProcess):
    def __init__(self, model: str, threads: int, device: str) -> None:
        super().__init__(model, threads, device)
        self._calls: list[tuple[_Multiply, torch.Size]] = []
        gc.unfreeze()
        for layer in (each for each in gc.get_objects() if issubclass(type(each), PackedLinear)):
            layer.multiply = partial(self._noted, layer.multiply)
        gc.freeze()

    def _noted(self, multiply: _Multiply, x: Tensor) -> Tensor:
        self._calls.append((multiply, x.shape))
        return multiply(x)

    @torch.inference_mode()
    def run(self, task: Task) -> Run:
        self._calls.clear()
        replies, of_shape = super().run(task).replies, cache(torch.randn)
        calls = [(multiply, of_shape(shape)) for multiply, shape in self._calls]
        start = time.perf_counter()
        for multiply, x in calls:
            multiply(x)
        return Run(time.perf_counter() - start, replies)
