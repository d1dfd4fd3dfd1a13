"""Runs the engine in a child process, so that it never shares the interpreter lock with gRPC."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncGenerator, Callable

from grpc import StatusCode

from steerline.catalogue import Catalogue
from steerline.errors import SteerlineError
from steerline.v1.engine_pb2 import (
    EngineCommand,
    EngineEvent,
    EngineGreeting,
    EngineReport,
    Failure,
    Submission,
)
from steerline.v1.generation_pb2 import GenerateRequest, ModelInfo, StreamGenerateResponse
from steerline_workers.config import EngineConfig
from steerline_workers.hosts.children import end_child, error_of, read_frame, start_child
from steerline_workers.hosts.wire import frame

logger = logging.getLogger(__name__)

RESTART_DELAY_SECONDS = 1
ENGINE_DOWN = Failure(code="UNAVAILABLE", message="the engine stopped and is being restarted")


class LocalHost:
    """A `Host` with one engine process, which it restarts if it dies."""

    def __init__(self, config: EngineConfig) -> None:
        self.models: list[ModelInfo] = []
        self.catalogue = Catalogue()
        self._config = config
        self._inboxes: dict[str, asyncio.Queue[EngineEvent]] = {}
        self._process: asyncio.subprocess.Process | None = None
        self._writer: asyncio.StreamWriter | None = None
        self._supervisor: asyncio.Task[None] | None = None
        self._ready = False

    async def start(self, on_health: Callable[[bool], None]) -> None:
        reader = await self._launch()
        on_health(True)
        self._supervisor = asyncio.create_task(self._supervise(reader, on_health))

    async def generate(
        self, request_id: str, request: GenerateRequest, *, stream: bool
    ) -> AsyncGenerator[StreamGenerateResponse, None]:
        if not self._ready:
            raise error_of(ENGINE_DOWN)
        inbox = self._inboxes[request_id] = asyncio.Queue()
        submission = Submission(request=request, stream=stream)
        self._send(EngineCommand(request_id=request_id, submit=submission))
        finished = False
        try:
            while not finished:
                event = await inbox.get()
                finished = event.HasField("failure") or event.update.HasField("result")
                if event.HasField("failure"):
                    raise error_of(event.failure)
                yield event.update
        finally:
            del self._inboxes[request_id]
            if not finished:
                self._send(EngineCommand(request_id=request_id, cancel=True))

    async def close(self) -> None:
        if self._supervisor:
            self._supervisor.cancel()
            await asyncio.wait([self._supervisor])
        await self._stop()

    def _send(self, command: EngineCommand) -> None:
        if self._ready and self._writer:
            self._writer.write(frame(command))

    async def _launch(self) -> asyncio.StreamReader:
        module = "steerline_workers.hosts.engine_process"
        self._process, ours = await start_child(module, self._config)
        try:
            reader, self._writer = await asyncio.open_connection(sock=ours)
            greeting = EngineGreeting.FromString(await read_frame(reader))
            if greeting.HasField("failure"):
                raise error_of(greeting.failure)
        except BaseException as error:
            await self._stop()
            if isinstance(error, asyncio.IncompleteReadError):
                message = "the engine ended while it was starting"
                raise SteerlineError(StatusCode.UNAVAILABLE, message) from None
            raise
        self.models = list(greeting.models)
        self.catalogue = Catalogue(greeting.plugin_files)
        self._ready = True
        return reader

    async def _supervise(
        self, reader: asyncio.StreamReader, on_health: Callable[[bool], None]
    ) -> None:
        while True:
            with contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
                while True:
                    self._deliver(EngineReport.FromString(await read_frame(reader)))
            logger.error("The engine stopped; restarting it")
            on_health(False)
            await self._stop()
            while not self._ready:
                try:
                    reader = await self._launch()
                except SteerlineError as error:
                    logger.error("The engine did not restart: %s", error)
                    await asyncio.sleep(RESTART_DELAY_SECONDS)
            on_health(True)

    def _deliver(self, report: EngineReport) -> None:
        for model in self.models:
            if model.name in report.loads:
                model.load.CopyFrom(report.loads[model.name])
        for event in report.events:
            if inbox := self._inboxes.get(event.request_id):
                inbox.put_nowait(event)

    async def _stop(self) -> None:
        self._ready = False
        for inbox in self._inboxes.values():
            inbox.put_nowait(EngineEvent(failure=ENGINE_DOWN))
        if self._writer:
            self._writer.close()
        if self._process:
            await end_child(self._process)
