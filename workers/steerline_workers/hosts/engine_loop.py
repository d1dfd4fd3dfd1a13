"""The engine's side of its messages, whatever carries them."""

import gc
import sys
from typing import NoReturn, Protocol

import torch
import transformers

from steerline.errors import SteerlineError
from steerline.v1.engine_pb2 import EngineCommand, EngineGreeting, EngineReport
from steerline_evaluators.controllers.shelf import Shelf
from steerline_workers.config import EngineConfig
from steerline_workers.engine.engine import Engine
from steerline_workers.engine.outbox import failure_of
from steerline_workers.hosts.cores import ThreadGovernor
from steerline_workers.hosts.receiving import Receiver
from steerline_workers.telemetry import logs


class Channel(Protocol):
    def greet(self, greeting: EngineGreeting) -> None: ...

    def receive(self, *, wait: bool) -> EngineCommand | None:
        """The next command, if there is one. Raises `ConnectionError` to end the engine."""

    def send(self, report: EngineReport) -> None: ...


def serve(channel: Channel, config: EngineConfig) -> None:
    """Loads an engine and runs it on this thread. Returns only if it cannot be loaded."""
    gc.freeze()
    gc.enable()
    logs.configure("engine", config)
    if not sys.stderr.isatty():
        transformers.logging.disable_progress_bar()
    # Tiny probabilities would otherwise take the processor's slow path.
    torch.set_flush_denormal(True)
    try:
        engine = Engine(config)
    except SteerlineError as error:
        channel.greet(EngineGreeting(failure=failure_of(error, "start-up")))
        return
    # The collector would otherwise walk every object of torch and transformers, mid-stream.
    gc.collect()
    gc.freeze()
    # Rows come and go by the thousand, and are in no cycle.
    gc.set_threshold(20_000)
    channel.greet(EngineGreeting(models=engine.models, plugin_files=engine.catalogue.plugin_files))
    _run(engine, channel, Receiver(Shelf.of(config)))


def _run(engine: Engine, channel: Channel, receiver: Receiver) -> NoReturn:
    governor = ThreadGovernor()
    while True:
        while (command := channel.receive(wait=not (engine.busy or receiver.busy))) is not None:
            if command.cancel:
                engine.cancel(command.request_id)
            elif command.HasField("file"):
                receiver.add(command.request_id, command.file)
            else:
                submission = command.submit
                engine.submit(command.request_id, submission.request, stream=submission.stream)
        governor.adjust()
        report = engine.step()
        if receiver.busy:
            report.events.extend(receiver.receipts(wait=not engine.busy))
        if report.ListFields():
            channel.send(report)
