"""Runs the engine in a child process, so that it never shares the interpreter lock with gRPC."""

import asyncio
from contextlib import AsyncExitStack

from grpc import StatusCode

from steerline.errors import SteerlineError
from steerline.v1.engine_pb2 import EngineCommand, EngineGreeting, EngineReport
from steerline_workers.config import EngineConfig
from steerline_workers.hosts.children import end_child, read_frame, start_child
from steerline_workers.hosts.linked import LinkedHost
from steerline_workers.hosts.supply import Source, no_source
from steerline_workers.hosts.wire import frame


class LocalHost(LinkedHost):
    """A `Host` with one engine process, which it restarts if it dies."""

    def __init__(self, config: EngineConfig, source: Source = no_source) -> None:
        super().__init__(_ProcessLink(config), source)


class _ProcessLink:
    def __init__(self, config: EngineConfig) -> None:
        self._config = config
        self._opened = AsyncExitStack()

    async def open(self) -> EngineGreeting:
        process, ours = await start_child("steerline_workers.hosts.engine_process", self._config)
        self._opened.push_async_callback(end_child, process)
        self._reader, self._writer = await asyncio.open_connection(sock=ours)
        self._opened.callback(self._writer.close)
        try:
            return EngineGreeting.FromString(await read_frame(self._reader))
        except EOFError:
            message = "the engine ended while it was starting"
            raise SteerlineError(StatusCode.UNAVAILABLE, message) from None

    def send(self, command: EngineCommand) -> None:
        self._writer.write(frame(command))

    async def receive(self) -> EngineReport:
        return EngineReport.FromString(await read_frame(self._reader))

    async def close(self) -> None:
        await self._opened.aclose()
