"""Reaches an engine in Triton, through tritonclient."""

import asyncio
import logging
import os
import re
import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack
from dataclasses import replace
from itertools import count
from typing import Any

import grpc
import numpy as np
from tritonclient.grpc import InferInput
from tritonclient.grpc.aio import InferenceServerClient

from steerline.addresses import TLS_SCHEME, has_port, is_local
from steerline.credentials import Credentials
from steerline.errors import SteerlineError, invalid, prefixed, unable
from steerline.v1.engine_pb2 import EngineCommand, EngineGreeting, EngineReport
from steerline.wording import shown
from steerline_workers.hosts.children import error_of
from steerline_workers.hosts.linked import RESTART_DELAY_SECONDS, LinkedHost
from steerline_workers.hosts.triton import protocol
from steerline_workers.hosts.wire import HEADER, frame

logger = logging.getLogger(__name__)

# Triton calls itself ready even after its stub has died, so only an inference shows its health.
PROBE_SECONDS = 0.5
SILENT_PROBES = 8
_ATTEMPTS_IN_A_WARNING = 30


class TritonHost(LinkedHost):
    """A `Host` whose engine is in the Triton at `[grpcs://]HOST:PORT`. Hosts may share one."""

    def __init__(self, address: str) -> None:
        super().__init__(TritonLink(address))

    async def start(self, on_health: Callable[[bool], None]) -> None:
        """Waits for a Triton that is not there yet, but not for one that refuses us."""
        for attempt in count():
            try:
                return await super().start(on_health)
            except SteerlineError as error:
                if error.code != grpc.StatusCode.UNAVAILABLE:
                    raise
                if attempt % _ATTEMPTS_IN_A_WARNING == 0:
                    logger.warning("Waiting, because %s", error)
                await asyncio.sleep(RESTART_DELAY_SECONDS)


async def check(address: str) -> EngineGreeting:
    """Runs an inference in the Triton at `address`, and raises unless its engine answers."""
    link = TritonLink(address)
    try:
        greeting = await link.open()
        if greeting.HasField("failure"):
            raise error_of(greeting.failure)
        return greeting
    finally:
        await link.close()


class TritonLink:
    def __init__(self, address: str) -> None:
        if not has_port(address):
            forms = f"HOST:PORT or {TLS_SCHEME}HOST:PORT"
            raise invalid(f"triton: must be {forms}; got {shown(address)}")
        credentials = replace(
            Credentials.from_environment(),
            api_key=os.getenv(protocol.TOKEN_VARIABLE),
            ca_file=os.getenv(protocol.CA_VARIABLE) or None,
        )
        with prefixed("triton"):
            self._token = dict(credentials.metadata(address)).get("authorization", "Bearer ")
            self._tls = credentials.tls(address)
        self._address = address
        self._opened = AsyncExitStack()
        self._unanswered = 0

    async def open(self) -> EngineGreeting:
        options = [
            ("grpc.max_receive_message_length", -1),
            ("grpc.enable_http_proxy", int(not is_local(self._address))),
            # A shared connection would keep the long back-off of earlier attempts.
            ("grpc.use_local_subchannel_pool", 1),
        ]
        target = self._address.removeprefix(TLS_SCHEME)
        client = InferenceServerClient(target, creds=self._tls, channel_args=options)
        await self._opened.enter_async_context(client)
        self._outbox: asyncio.Queue[tuple[str, bytes] | None] = asyncio.Queue()
        self._outbox.put_nowait((protocol.OPEN, self._token.encode()))
        self._opened.callback(self._outbox.put_nowait, None)
        self._frames: list[bytes] = []
        self._responses = client.stream_infer(self._inferences(self._outbox, self._frames))
        self._opened.callback(self._responses.cancel)
        self._unanswered, self._greeted = 0, False
        self._opened.callback(asyncio.create_task(self._probe()).cancel)
        try:
            greeting = EngineGreeting.FromString(await self._next_body())
        except ConnectionError as error:
            raise self._refusal(str(error)) from None
        self._greeted = True
        return greeting

    def send(self, command: EngineCommand) -> None:
        # All that are waiting when the stream is free go in one inference.
        if not self._frames:
            self._outbox.put_nowait((protocol.COMMANDS, b""))
        self._frames.append(frame(command))

    async def receive(self) -> EngineReport:
        return EngineReport.FromString(await self._next_body())

    async def close(self) -> None:
        await self._opened.aclose()

    @staticmethod
    async def _inferences(
        outbox: asyncio.Queue[tuple[str, bytes] | None], frames: list[bytes]
    ) -> AsyncIterator[dict[str, Any]]:
        session = secrets.token_hex()
        while entry := await outbox.get():
            name, data = entry
            if name == protocol.COMMANDS:
                data = b"".join(frames)
                frames.clear()
            tensor = InferInput(name, [len(data)], "UINT8")
            tensor.set_data_from_numpy(np.frombuffer(data, np.uint8))
            yield {"model_name": protocol.MODEL, "request_id": session, "inputs": [tensor]}

    async def _probe(self) -> None:
        # Counted and not timed, so that a pause of our own process is not blamed on Triton.
        while self._unanswered < SILENT_PROBES:
            await asyncio.sleep(PROBE_SECONDS)
            self._unanswered += 1
            if self._greeted:
                self._outbox.put_nowait((protocol.PROBE, b"?"))
        self._responses.cancel()

    async def _next_body(self) -> bytes:
        try:
            result, error = await anext(self._responses)
        except grpc.RpcError as failure:
            raise ConnectionError(failure.details()) from None
        except StopAsyncIteration:
            raise ConnectionError("it ended the stream") from None
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            raise ConnectionError("it is silent") from None
        if error:
            raise ConnectionError(error.message())
        self._unanswered = 0
        body: bytes = result.get_response().raw_output_contents[0][HEADER.size :]
        return body

    def _refusal(self, details: str) -> SteerlineError:
        reason = details.rpartition(": ")[2]
        if self._tls and re.search("ssl|verif", details, re.IGNORECASE):
            return unable(
                f"cannot trust the Triton at {self._address} ({reason}); it must serve TLS with a "
                f"certificate for that name, and {protocol.CA_VARIABLE} names a private authority"
            )
        if not self._tls and re.search("closed|reset|end of", reason, re.IGNORECASE):
            reason += f"; if it serves TLS, put {TLS_SCHEME} before the address"
        message = f"no Triton answers at {self._address}: {reason}"
        return SteerlineError(grpc.StatusCode.UNAVAILABLE, message)
