"""Runs each training in a process of its own, at a lower priority than the engine's."""

import asyncio
import os
from collections import defaultdict
from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack
from typing import Protocol

from grpc import StatusCode

from steerline.errors import SteerlineError
from steerline.v1.trainer_pb2 import TrainerReport, TrainerTask
from steerline_workers.config import EngineConfig
from steerline_workers.hosts.children import (
    end_child,
    error_of,
    lower_priority,
    read_frame,
    start_child,
)
from steerline_workers.hosts.supply import Source, parts_of
from steerline_workers.hosts.wire import frame
from steerline_workers.training.tasks import files_sent

TRAIN, CONVERT = "train", "convert"

_MODULE = "steerline_workers.training.process"
# oneDNN, and torch's layer over it, each keep 1,024 kernels by shape. Nearly every batch has new
# shapes, so they would grow by megabytes a step, and pin the freed memory between them.
_FEW_KERNELS = {"ONEDNN_PRIMITIVE_CACHE_CAPACITY": "32", "LRU_CACHE_CAPACITY": "32"}


class Interrupted(SteerlineError):
    def __init__(self) -> None:
        message = "the training process ended before its work did; it may lack memory"
        super().__init__(StatusCode.UNAVAILABLE, message)


class Trainer(Protocol):
    """Wherever trainings run."""

    def require(self, base: str) -> None:
        """Raises if nothing could train on this model now."""

    def run(self, task: TrainerTask) -> AsyncGenerator[TrainerReport, None]:
        """An empty report says that its turn has come, and the last has the end of the result.

        Closing it stops the work.
        """


def kind_of(task: TrainerTask) -> str:
    """Each has its own queue, so that an import never waits for a training."""
    return CONVERT if task.peft_config else TRAIN


class TrainerHost:
    def __init__(self, settings: EngineConfig, source: Source) -> None:
        self._config = settings
        self._source = source
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    def require(self, base: str) -> None:
        """A process can always be started."""

    async def run(self, task: TrainerTask) -> AsyncGenerator[TrainerReport, None]:
        async with self._turns[kind_of(task)], AsyncExitStack() as opened:
            yield TrainerReport()
            process, ours = await start_child(_MODULE, self._config, _FEW_KERNELS | os.environ)
            opened.push_async_callback(end_child, process)
            lower_priority(process)
            reader, writer = await asyncio.open_connection(sock=ours)
            opened.callback(writer.close)
            try:
                writer.write(frame(task))
                for digest in filter(None, (task.input, task.checkpoint, *files_sent(task))):
                    async for part in parts_of(self._source, digest):
                        writer.write(frame(part))
                        await writer.drain()
                report = TrainerReport()
                while not report.result.last:
                    report = TrainerReport.FromString(await read_frame(reader))
                    if report.HasField("failure"):
                        raise error_of(report.failure)
                    yield report
            except (asyncio.IncompleteReadError, ConnectionError):
                raise Interrupted from None
