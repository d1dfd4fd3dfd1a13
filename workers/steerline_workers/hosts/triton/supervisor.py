"""Keeps Triton running. Left alone, it stays up without its stub and fails every inference."""

import asyncio
import contextlib
import logging
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NoReturn

from grpc import StatusCode

from steerline.errors import SteerlineError
from steerline.v1.engine_pb2 import EngineGreeting
from steerline_workers.hosts.children import error_of, read_frame
from steerline_workers.hosts.linked import RESTART_DELAY_SECONDS
from steerline_workers.hosts.triton.process import TritonOptions, running

logger = logging.getLogger(__name__)

_PORT_POLL_SECONDS = 0.02


async def supervise(options: TritonOptions, on_first_start: Callable[[], None]) -> NoReturn:
    """Runs until it is cancelled, and then drains. Only a first start that fails is an error."""
    started = False

    def on_ready() -> None:
        nonlocal started
        logger.info("Triton is ready")
        if not started:
            started = True
            on_first_start()

    while True:
        try:
            await _run_once(options, on_ready)
            logger.error("Triton or its stub stopped; restarting it")
        except SteerlineError as error:
            if not started:
                raise
            logger.error("Triton did not restart: %s", error)
            await asyncio.sleep(RESTART_DELAY_SECONDS)


class _Stub:
    """Our end of the model's lifeline."""

    def __init__(self) -> None:
        self.is_ready = False
        self._ends: asyncio.Future[tuple[asyncio.StreamReader, asyncio.StreamWriter]]
        self._ends = asyncio.Future()

    def connected(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._ends.set_result((reader, writer))

    async def watch(self, options: TritonOptions, on_ready: Callable[[], None]) -> None:
        """Returns when the stub has ended."""
        reader, writer = await self._ends
        with contextlib.closing(writer), contextlib.suppress(EOFError, ConnectionError):
            greeting = EngineGreeting.FromString(await read_frame(reader))
            if greeting.HasField("failure"):
                raise error_of(greeting.failure)
            await _wait_for_port(options.host, options.port)
            self.is_ready = True
            on_ready()
            await reader.read()

    def drain(self) -> None:
        self._ends.result()[1].write_eof()


async def _run_once(options: TritonOptions, on_ready: Callable[[], None]) -> None:
    stub = _Stub()
    async with contextlib.AsyncExitStack() as stack:
        lifeline = Path(stack.enter_context(TemporaryDirectory(prefix="steerline-"))) / "lifeline"
        stack.callback((await asyncio.start_unix_server(stub.connected, lifeline)).close)
        process = await stack.enter_async_context(running(options, lifeline))
        watching = asyncio.create_task(stub.watch(options, on_ready))
        stack.callback(watching.cancel)
        either = watching, asyncio.create_task(process.wait())
        try:
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            if stub.is_ready and not watching.done():
                stub.drain()
                await asyncio.wait([watching], timeout=options.drain_seconds)
            raise
        if watching.done():
            watching.result()
        if not stub.is_ready:
            message = "Triton ended while it was starting; its log is above"
            raise SteerlineError(StatusCode.UNAVAILABLE, message)


async def _wait_for_port(host: str, port: int) -> None:
    """Triton opens it after the model has loaded."""
    while True:
        try:
            _, writer = await asyncio.open_connection(host, port)
        except OSError:
            await asyncio.sleep(_PORT_POLL_SECONDS)
        else:
            return writer.close()
