"""The engine's own process. It talks to its host over one socket, and ends when that closes."""

import contextlib
import gc
import logging
import select
import socket
import sys

import torch
import transformers

from steerline.errors import SteerlineError
from steerline.v1.engine_pb2 import EngineCommand, EngineGreeting
from steerline_workers.config import EngineConfig
from steerline_workers.engine.engine import Engine
from steerline_workers.engine.outbox import failure_of
from steerline_workers.hosts.cores import ThreadGovernor
from steerline_workers.hosts.wire import HEADER, frame


def serve(host: socket.socket, config: EngineConfig) -> None:
    try:
        engine = Engine(config)
    except SteerlineError as error:
        host.sendall(frame(EngineGreeting(failure=failure_of(error, "start-up"))))
        return
    # The collector would otherwise walk every object of torch and transformers, mid-stream.
    gc.collect()
    gc.freeze()
    # Rows come and go by the thousand, and are in no cycle.
    gc.set_threshold(20_000)
    host.sendall(
        frame(EngineGreeting(models=engine.models, plugin_files=engine.catalogue.plugin_files))
    )
    governor = ThreadGovernor()
    while True:
        while not engine.busy or select.select([host], [], [], 0)[0]:
            (size,) = HEADER.unpack(_receive(host, HEADER.size))
            command = EngineCommand.FromString(_receive(host, size))
            if command.cancel:
                engine.cancel(command.request_id)
            else:
                submission = command.submit
                engine.submit(command.request_id, submission.request, stream=submission.stream)
        governor.adjust()
        report = engine.step()
        if report.events or report.loads:
            host.sendall(frame(report))


def _receive(host: socket.socket, size: int) -> bytes:
    data = host.recv(size, socket.MSG_WAITALL)
    if len(data) < size:
        raise ConnectionError("the host has gone")
    return data


if __name__ == "__main__":
    logging.basicConfig(format="%(asctime)s %(levelname)s engine: %(message)s")
    if not sys.stderr.isatty():
        transformers.logging.disable_progress_bar()
    # Tiny probabilities would otherwise take the processor's slow path.
    torch.set_flush_denormal(True)
    with contextlib.suppress(ConnectionError):
        serve(socket.socket(fileno=int(sys.argv[1])), EngineConfig.model_validate_json(sys.argv[2]))
