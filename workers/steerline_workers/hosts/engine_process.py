"""The engine's own process. It talks to its host over one socket, and ends when that closes."""

import contextlib
import gc
import select
import socket
import sys

from steerline.v1.engine_pb2 import EngineCommand, EngineGreeting, EngineReport
from steerline_workers.config import EngineConfig
from steerline_workers.hosts.wire import HEADER, frame


class SocketChannel:
    def __init__(self, host: socket.socket) -> None:
        self._host = host

    def greet(self, greeting: EngineGreeting) -> None:
        self._host.sendall(frame(greeting))

    def receive(self, *, wait: bool) -> EngineCommand | None:
        if not (wait or select.select([self._host], [], [], 0)[0]):
            return None
        (size,) = HEADER.unpack(self._read(HEADER.size))
        return EngineCommand.FromString(self._read(size))

    def send(self, report: EngineReport) -> None:
        self._host.sendall(frame(report))

    def _read(self, size: int) -> bytes:
        data = self._host.recv(size, socket.MSG_WAITALL)
        if len(data) < size:
            raise ConnectionError("the host has gone")
        return data


if __name__ == "__main__":
    # Until `serve`: a fifth of the time to import torch would go on looking for cycles.
    gc.disable()
    from steerline_workers.hosts.engine_loop import serve

    with contextlib.suppress(ConnectionError):
        channel = SocketChannel(socket.socket(fileno=int(sys.argv[1])))
        serve(channel, EngineConfig.model_validate_json(sys.argv[2]))
