"""The sync and async clients. Every failed call raises a `SteerlineError`."""

from collections.abc import AsyncGenerator, Generator, Iterator
from contextlib import contextmanager
from typing import Self, Unpack

import grpc

from steerline.addresses import is_local
from steerline.catalogue import Catalogue
from steerline.errors import SteerlineError, invalid
from steerline.requests import Options, build_request, knows_methods
from steerline.v1.generation_pb2 import (
    GenerateRequest,
    GenerateResponse,
    ListMethodsRequest,
    ListMethodsResponse,
    ListModelsRequest,
    MethodInfo,
    ModelInfo,
    StreamGenerateResponse,
)
from steerline.v1.generation_pb2_grpc import GenerationServiceStub
from steerline.wording import shown


class _BaseClient:
    """All that does not depend on how a call is waited for."""

    def __init__(self, address: str) -> None:
        if not address or address.startswith(("http://", "https://")):
            raise invalid(f"address: must be HOST:PORT or unix:PATH; got {shown(address)}")
        self.address = address
        self._catalogue = Catalogue()
        self._channel_options = [
            # The gateway bounds a reply through its request; 64 long texts can pass gRPC's 4 MiB.
            ("grpc.max_receive_message_length", -1),
            ("grpc.enable_http_proxy", int(not is_local(address))),
            # gRPC's default leaves a restarted gateway unnoticed for up to two minutes.
            ("grpc.max_reconnect_backoff_ms", 2000),
            ("grpc.use_local_subchannel_pool", 1),
        ]

    def _learn(self, listing: ListMethodsResponse) -> list[MethodInfo]:
        self._catalogue = Catalogue(listing.plugin_files)
        return list(listing.methods)

    @contextmanager
    def _translated_errors(self) -> Iterator[None]:
        try:
            yield
        except grpc.RpcError as error:
            message = error.details() or error.code().name
            if error.code() == grpc.StatusCode.DEADLINE_EXCEEDED:
                message = "the request did not finish within its timeout"
            elif message.startswith("failed to connect"):
                message = f"no gateway answers at {self.address}: {message.rpartition(': ')[2]}"
            raise SteerlineError(error.code(), message) from None


class Client(_BaseClient):
    """Calls the gateway at `HOST:PORT` or `unix:PATH`. Threads may share one."""

    def __init__(self, address: str) -> None:
        super().__init__(address)
        self._channel = grpc.insecure_channel(address, self._channel_options)
        self._stub = GenerationServiceStub(self._channel)

    def generate(
        self, prompt: str | None = None, *, timeout: float | None = None, **options: Unpack[Options]
    ) -> GenerateResponse:
        """Returns the finished texts. `timeout` is in seconds."""
        request = self.build_request(prompt, options, timeout)
        with self._translated_errors():
            return self._stub.Generate(request, timeout=timeout)

    def stream(
        self, prompt: str | None = None, *, timeout: float | None = None, **options: Unpack[Options]
    ) -> Generator[StreamGenerateResponse, None, None]:
        """Yields pieces of text, then the result. Closing or dropping it cancels the work."""
        call = self._stub.StreamGenerate(
            self.build_request(prompt, options, timeout), timeout=timeout
        )
        try:
            with self._translated_errors():
                yield from call
        finally:
            call.cancel()

    def list_methods(self, *, timeout: float | None = None) -> list[MethodInfo]:
        with self._translated_errors():
            return self._learn(self._stub.ListMethods(ListMethodsRequest(), timeout=timeout))

    def list_models(self, *, timeout: float | None = None) -> list[ModelInfo]:
        with self._translated_errors():
            return list(self._stub.ListModels(ListModelsRequest(), timeout=timeout).models)

    def close(self) -> None:
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def build_request(
        self, prompt: str | None, options: Options, timeout: float | None = None
    ) -> GenerateRequest:
        """The request that `generate` would send, with plug-in specs resolved by the gateway."""
        if not knows_methods(self._catalogue, options):
            self.list_methods(timeout=timeout)
        return build_request(self._catalogue, prompt, options)


class AsyncClient(_BaseClient):
    """`Client` for asyncio. Cancelling a task cancels the work that it waits for."""

    def __init__(self, address: str) -> None:
        super().__init__(address)
        self._channel = grpc.aio.insecure_channel(address, self._channel_options)
        self._stub = GenerationServiceStub(self._channel)

    async def generate(
        self, prompt: str | None = None, *, timeout: float | None = None, **options: Unpack[Options]
    ) -> GenerateResponse:
        request = await self.build_request(prompt, options, timeout)
        with self._translated_errors():
            return await self._stub.Generate(request, timeout=timeout)

    async def stream(
        self, prompt: str | None = None, *, timeout: float | None = None, **options: Unpack[Options]
    ) -> AsyncGenerator[StreamGenerateResponse, None]:
        request = await self.build_request(prompt, options, timeout)
        call = self._stub.StreamGenerate(request, timeout=timeout)
        try:
            with self._translated_errors():
                async for update in call:
                    yield update
        finally:
            call.cancel()

    async def list_methods(self, *, timeout: float | None = None) -> list[MethodInfo]:
        with self._translated_errors():
            return self._learn(await self._stub.ListMethods(ListMethodsRequest(), timeout=timeout))

    async def list_models(self, *, timeout: float | None = None) -> list[ModelInfo]:
        with self._translated_errors():
            return list((await self._stub.ListModels(ListModelsRequest(), timeout=timeout)).models)

    async def close(self) -> None:
        await self._channel.close(None)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def build_request(
        self, prompt: str | None, options: Options, timeout: float | None = None
    ) -> GenerateRequest:
        if not knows_methods(self._catalogue, options):
            await self.list_methods(timeout=timeout)
        return build_request(self._catalogue, prompt, options)
