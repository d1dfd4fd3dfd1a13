"""Keeps one scoring process, started on first use, at a lower priority than the engine's."""

import asyncio
import os
from typing import Protocol

from steerline.v1.engine_pb2 import Failure
from steerline.v1.scorer_pb2 import ScorerReply, ScorerTask
from steerline_evaluators.config import ScoringConfig
from steerline_evaluators.controllers.shelf import Missing, Shelf
from steerline_workers.hosts.children import (
    end_child,
    error_of,
    lower_priority,
    read_frame,
    start_child,
)
from steerline_workers.hosts.supply import Source, Supplier, no_source, shelve
from steerline_workers.hosts.wire import HEADER

_PIECE_BYTES = 1 << 20
_QUIET = {"TRANSFORMERS_VERBOSITY": "error"}


class Scorer(Protocol):
    """Wherever scoring tasks run."""

    config: ScoringConfig
    """Replaced, never changed, when there are other scorers."""
    width: int
    """How many tasks can run at once."""

    async def start(self) -> None: ...

    async def call(self, task: ScorerTask) -> ScorerReply: ...

    async def close(self) -> None: ...


class ScorerHost:
    width = 1

    def __init__(
        self, config: ScoringConfig, threads: int | None, source: Source = no_source
    ) -> None:
        self.config = config
        self._shelf = Shelf.of(config)
        self._supplier = Supplier(source, lambda part: asyncio.to_thread(shelve, self._shelf, part))
        self._threads = {"OMP_NUM_THREADS": str(threads)} if threads else {}
        self._process: asyncio.subprocess.Process | None = None
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None
        self._turn = asyncio.Lock()
        self._exchange: asyncio.Task[ScorerReply] | None = None

    async def start(self) -> None:
        """Lets the process load while the caller prepares its first task."""
        if not self._turn.locked():
            async with self._turn:
                self._streams = self._streams or await self._launch()

    async def call(self, task: ScorerTask) -> ScorerReply:
        """Tasks take turns. One that has begun is finished even if its caller leaves."""
        try:
            self._shelf.require(task.files)
        except Missing as missing:
            await self._supplier.supply(missing.digests, self._supplier.deliveries)
        await self._turn.acquire()
        self._exchange = asyncio.create_task(self._exchange_once_or_twice(task))
        self._exchange.add_done_callback(lambda _: self._turn.release())
        reply = await asyncio.shield(self._exchange)
        if reply.HasField("failure"):
            raise error_of(reply.failure)
        return reply

    async def close(self) -> None:
        if self._exchange:
            self._exchange.cancel()
            await asyncio.wait([self._exchange])
        await self._stop()

    async def _exchange_once_or_twice(self, task: ScorerTask) -> ScorerReply:
        # The process may have died before this task, and a task that kills it does so again.
        for _ in range(2):
            try:
                reader, writer = self._streams = self._streams or await self._launch()
                await _send(writer, task.SerializeToString())
                return ScorerReply.FromString(await read_frame(reader))
            except (asyncio.IncompleteReadError, ConnectionError):
                await self._stop()
        message = "the scoring process ended twice on this work; it may lack memory"
        return ScorerReply(failure=Failure(code="INTERNAL", message=message))

    async def _launch(self) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        module, environment = "steerline_server.scoring.process", dict(os.environ) | self._threads
        self._process, ours = await start_child(module, self.config, _QUIET | environment)
        lower_priority(self._process)
        return await asyncio.open_connection(sock=ours)

    async def _stop(self) -> None:
        if self._streams:
            self._streams[1].close()
            self._streams = None
        if self._process:
            await end_child(self._process)


async def _send(writer: asyncio.StreamWriter, body: bytes) -> None:
    """In pieces, since the writer would copy a large body into its buffer."""
    writer.write(HEADER.pack(len(body)))
    for start in range(0, len(body), _PIECE_BYTES):
        writer.write(body[start : start + _PIECE_BYTES])
        await writer.drain()
