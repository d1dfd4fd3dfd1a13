"""A host's side of the engine's messages, whatever carries them."""

import asyncio
import contextlib
import logging
import uuid
from collections.abc import AsyncGenerator, Callable
from typing import Protocol

from grpc import StatusCode

from steerline.catalogue import Catalogue
from steerline.errors import SteerlineError
from steerline.v1.engine_pb2 import (
    EngineCommand,
    EngineEvent,
    EngineGreeting,
    EngineReport,
    Failure,
    FilePart,
    Submission,
)
from steerline.v1.generation_pb2 import GenerateRequest, ModelInfo, StreamGenerateResponse
from steerline_evaluators.controllers.shelf import Missing
from steerline_workers.hosts.children import error_of
from steerline_workers.hosts.supply import Source, Supplier, no_source
from steerline_workers.hosts.wire import is_last
from steerline_workers.telemetry import metrics

logger = logging.getLogger(__name__)

RESTART_DELAY_SECONDS = 1
ENGINE_DOWN = Failure(code="UNAVAILABLE", message="the engine stopped and is being restarted")


class Link(Protocol):
    """Carries messages to one engine and back. It can be opened again after it is closed."""

    async def open(self) -> EngineGreeting:
        """Raises a `SteerlineError` if no engine greets."""

    def send(self, command: EngineCommand) -> None: ...

    async def receive(self) -> EngineReport:
        """Raises `EOFError` or `ConnectionError` once the engine is gone."""

    async def close(self) -> None: ...


class LinkedHost:
    """A `Host` that opens its link again whenever it breaks.

    A `patient` one waits at its start too, for an engine that is unavailable.
    """

    def __init__(self, link: Link, source: Source = no_source, *, patient: bool = False) -> None:
        self.models: list[ModelInfo] = []
        self.catalogue = Catalogue()
        self._link = link
        self._patient = patient
        self._supplier = Supplier(source, self._put)
        # With each event, how many requests its model ran in that step.
        self._inboxes: dict[str, asyncio.Queue[tuple[EngineEvent, int]]] = {}
        self._supervisor: asyncio.Task[None] | None = None
        self._ready = False

    async def start(self, on_health: Callable[[bool], None]) -> None:
        await self._keep_opening(lambda e: self._patient and e.code == StatusCode.UNAVAILABLE)
        on_health(True)
        self._supervisor = asyncio.create_task(self._supervise(on_health))

    async def generate(
        self, request_id: str, request: GenerateRequest, *, stream: bool
    ) -> AsyncGenerator[StreamGenerateResponse, None]:
        submission = Submission(request=request, stream=stream)
        command = EngineCommand(request_id=request_id, submit=submission)
        for may_supply in (True, False):
            mark = self._supplier.deliveries
            try:
                async with contextlib.aclosing(self._ask(command)) as updates:
                    async for update in updates:
                        yield update
                return
            except Missing as missing:
                if not may_supply:
                    raise
                await self._supplier.supply(missing.digests, mark)

    async def _put(self, part: FilePart) -> None:
        async for _ in self._ask(EngineCommand(request_id=uuid.uuid4().hex, file=part)):
            pass

    async def _ask(self, command: EngineCommand) -> AsyncGenerator[StreamGenerateResponse, None]:
        if not self._ready:
            raise error_of(ENGINE_DOWN)
        request_id = command.request_id
        inbox = self._inboxes[request_id] = asyncio.Queue()
        self._send(command)
        finished = False
        try:
            while not finished:
                event, batch = await inbox.get()
                finished = is_last(event)
                if event.HasField("failure"):
                    raise error_of(event.failure)
                if finished and command.HasField("submit"):
                    metrics.count_batch(command.submit.request, self.catalogue, batch)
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
        if self._ready:
            self._link.send(command)

    async def _open(self) -> None:
        try:
            greeting = await self._link.open()
            if greeting.HasField("failure"):
                raise error_of(greeting.failure)
        except BaseException:
            await self._stop()
            raise
        self.models = list(greeting.models)
        self.catalogue = Catalogue(greeting.plugin_files)
        self._ready = True

    async def _keep_opening(self, may_pass: Callable[[SteerlineError], bool]) -> None:
        reason = ""
        while not self._ready:
            try:
                await self._open()
            except SteerlineError as error:
                if not may_pass(error):
                    raise
                if reason != (reason := error.message):
                    logger.error("Waiting for the engine: %s", reason)
                await asyncio.sleep(RESTART_DELAY_SECONDS)

    async def _supervise(self, on_health: Callable[[bool], None]) -> None:
        while True:
            with contextlib.suppress(EOFError, ConnectionError):
                while True:
                    self._deliver(await self._link.receive())
            logger.error("The engine stopped")
            on_health(False)
            await self._stop()
            await self._keep_opening(lambda _: True)
            logger.info("The engine is back")
            on_health(True)

    def _deliver(self, report: EngineReport) -> None:
        finishers = [event.update.result.model for event in report.events]
        batches = {}
        for model in self.models:
            if model.name in report.loads:
                before = model.load.running_requests
                model.load.CopyFrom(report.loads[model.name])
                # Before, the load lacks those that just joined; after, those that just left.
                after = model.load.running_requests + finishers.count(model.name)
                batches[model.name] = max(before, after)
        for event, finisher in zip(report.events, finishers, strict=True):
            if inbox := self._inboxes.get(event.request_id):
                inbox.put_nowait((event, batches.get(finisher, 0)))

    async def _stop(self) -> None:
        self._ready = False
        for model in self.models:
            model.ClearField("load")
        for inbox in self._inboxes.values():
            inbox.put_nowait((EngineEvent(failure=ENGINE_DOWN), 0))
        await self._link.close()
