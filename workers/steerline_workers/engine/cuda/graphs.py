"""Records GPU work once as a CUDA graph, so that one call starts all its kernels."""

import gc
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import torch
from torch import nn

from steerline_workers.engine.model.inserts import blocks_of

T = TypeVar("T")


class Recorder:
    """Its graphs share their scratch memory, so a replay may overwrite what another left there."""

    def __init__(self) -> None:
        self._pool, self._stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream()
        # Torch ends a pool with its last graph, and a graph that fails to record is dropped.
        self._anchor = self.record(lambda: torch.zeros(1, device="cuda"))

    def rehearse(self, work: Callable[[], object]) -> None:
        """On first use, kernels compile and libraries take workspaces. No graph can hold that."""
        with self._own_stream():
            work()

    def record(self, work: Callable[[], T]) -> tuple[Callable[[], None], T]:
        """How to replay the work, and its result, which each replay writes again."""
        graph = torch.cuda.CUDAGraph()
        # Not `torch.cuda.graph`, which first waits for the device and empties the allocator.
        with self._own_stream():
            # A model may be loading in another thread.
            graph.capture_begin(self._pool, "thread_local")
            # Collecting an old graph would spoil this one.
            gc.disable()
            try:
                result = work()
            finally:
                gc.enable()
                graph.capture_end()
        return graph.replay, result

    @contextmanager
    def _own_stream(self) -> Iterator[None]:
        self._stream.wait_stream(torch.cuda.current_stream())
        try:
            with torch.cuda.stream(self._stream):
                yield
        finally:
            torch.cuda.current_stream().wait_stream(self._stream)


def waits_for_device(work: Callable[[], object]) -> bool:
    """Whether the work reads a tensor's values, as some models' layers do. No graph can hold it."""
    waiting: set[int] = set()

    def note(message: Warning | str, *_: object, **__: object) -> None:
        if "called a synchronizing" in str(message):
            waiting.add(threading.get_ident())

    with warnings.catch_warnings(action="always"):
        warnings.showwarning = note
        torch.cuda.set_sync_debug_mode("warn")
        try:
            work()
        finally:
            torch.cuda.set_sync_debug_mode("default")
    # A model that is loading in another thread waits too.
    return threading.get_ident() in waiting


@contextmanager
def compiled_layers(decoder: nn.Module) -> Iterator[None]:
    """Fuses each layer's small operations. The layers share one compilation, for any batch size."""
    layers = blocks_of(decoder)
    for layer in layers:
        layer.forward = torch.compile(layer.forward, dynamic=True)
    try:
        # Only the number of tokens varies. A norm's epsilon, for one, does not.
        with torch._dynamo.config.patch(specialize_float=True):
            yield
    finally:
        for layer in layers:
            del layer.forward
