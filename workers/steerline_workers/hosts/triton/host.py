"""Reaches an engine in Triton, through tritonclient."""

import os
import re
from contextlib import AsyncExitStack
from dataclasses import replace

import grpc
from tritonclient.grpc.aio import InferenceServerClient

from steerline.addresses import TLS_SCHEME, channel_options, has_port
from steerline.credentials import Credentials
from steerline.errors import SteerlineError, invalid, prefixed, unable
from steerline.v1.engine_pb2 import EngineCommand, EngineGreeting, EngineReport
from steerline.wording import shown
from steerline_workers.hosts.children import error_of
from steerline_workers.hosts.linked import LinkedHost
from steerline_workers.hosts.supply import Source, no_source
from steerline_workers.hosts.triton import protocol
from steerline_workers.hosts.triton.stream import SessionStream


class TritonHost(LinkedHost):
    """A `Host` whose engine is in the Triton at `[grpcs://]HOST:PORT`. Hosts may share one."""

    def __init__(self, address: str, source: Source = no_source) -> None:
        super().__init__(TritonLink(address), source, patient=True)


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

    async def open(self) -> EngineGreeting:
        target, options = self._address.removeprefix(TLS_SCHEME), channel_options(self._address)
        client = InferenceServerClient(target, creds=self._tls, channel_args=options)
        await self._opened.enter_async_context(client)
        self._stream = SessionStream(client, self._token)
        self._opened.callback(self._stream.close)
        try:
            return EngineGreeting.FromString(await self._stream.receive())
        except ConnectionError as error:
            raise self._refusal(str(error)) from None

    def send(self, command: EngineCommand) -> None:
        self._stream.send(command)

    async def receive(self) -> EngineReport:
        return EngineReport.FromString(await self._stream.receive())

    async def close(self) -> None:
        await self._opened.aclose()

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
