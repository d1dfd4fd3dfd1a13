"""The sync and async clients. Every failed call raises a `SteerlineError`."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Generator, Iterator
from contextlib import aclosing, contextmanager
from functools import cached_property
from typing import Self, Unpack, cast

import grpc
from google.protobuf.message import Message

from steerline.addresses import is_local
from steerline.calls import Sent, open_call
from steerline.catalogue import Catalogue
from steerline.errors import SteerlineError, invalid
from steerline.evaluator import AsyncEvaluator, Evaluator
from steerline.experiments import AsyncExperiments, Experiments
from steerline.requests import M, Options, build_request, knows_methods
from steerline.v1.generation_pb2 import (
    GenerateRequest,
    GenerateResponse,
    ListMethodsRequest,
    ListMethodsResponse,
    ListModelsRequest,
    ListModelsResponse,
    MethodInfo,
    ModelInfo,
    StreamGenerateResponse,
)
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
            elif error.code() == grpc.StatusCode.UNIMPLEMENTED:
                message = f"the gateway at {self.address} does not run this service (see --only)"
            elif message.startswith("failed to connect"):
                message = f"no gateway answers at {self.address}: {message.rpartition(': ')[2]}"
            raise SteerlineError(error.code(), message) from None


class Client(_BaseClient):
    """Calls the gateway at `HOST:PORT` or `unix:PATH`. Threads may share one."""

    def __init__(self, address: str) -> None:
        super().__init__(address)
        self._channel = grpc.insecure_channel(address, self._channel_options)

    def generate(
        self, prompt: str | None = None, *, timeout: float | None = None, **options: Unpack[Options]
    ) -> GenerateResponse:
        """Returns the finished texts. `timeout` is in seconds."""
        request = self.build_request(prompt, options, timeout)
        return self.call("Generate", request, GenerateResponse, timeout)

    def stream(
        self, prompt: str | None = None, *, timeout: float | None = None, **options: Unpack[Options]
    ) -> Generator[StreamGenerateResponse, None, None]:
        """Yields pieces of text, then the result. Closing or dropping it cancels the work."""
        request = self.build_request(prompt, options, timeout)
        yield from self.replies("StreamGenerate", request, StreamGenerateResponse, timeout)

    def list_methods(self, *, timeout: float | None = None) -> list[MethodInfo]:
        request = ListMethodsRequest()
        return self._learn(self.call("ListMethods", request, ListMethodsResponse, timeout))

    def list_models(self, *, timeout: float | None = None) -> list[ModelInfo]:
        return list(
            self.call("ListModels", ListModelsRequest(), ListModelsResponse, timeout).models
        )

    @cached_property
    def evaluator(self) -> Evaluator:
        """Variants, prompt sets, runs, jobs and metrics."""
        return Evaluator(self)

    @cached_property
    def experiments(self) -> Experiments:
        """A/B tests: assignment, events and analysis."""
        return Experiments(self)

    def call(self, rpc: str, sent: Sent, reply_type: type[M], timeout: float | None = None) -> M:
        """Any RPC that has one reply, by its name."""
        with self._translated_errors():
            return cast(M, open_call(self._channel, rpc, reply_type)(sent, timeout=timeout))

    def replies(
        self, rpc: str, sent: Sent, reply_type: type[M], timeout: float | None = None
    ) -> Generator[M, None, None]:
        """Any RPC that has a stream of replies, by its name."""
        call = open_call(self._channel, rpc, reply_type)(sent, timeout=timeout)
        try:
            with self._translated_errors():
                yield from call
        finally:
            call.cancel()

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
        # When a gateway refuses an upload midway, grpc.aio reports an internal error in place of
        # the reason. A sync channel keeps it, and reads the file off the event loop.
        self._upload_channel = grpc.insecure_channel(address, self._channel_options)

    async def generate(
        self, prompt: str | None = None, *, timeout: float | None = None, **options: Unpack[Options]
    ) -> GenerateResponse:
        request = await self.build_request(prompt, options, timeout)
        return await self.call("Generate", request, GenerateResponse, timeout)

    async def stream(
        self, prompt: str | None = None, *, timeout: float | None = None, **options: Unpack[Options]
    ) -> AsyncGenerator[StreamGenerateResponse, None]:
        request = await self.build_request(prompt, options, timeout)
        updates = self.replies("StreamGenerate", request, StreamGenerateResponse, timeout)
        async with aclosing(updates):
            async for update in updates:
                yield update

    async def list_methods(self, *, timeout: float | None = None) -> list[MethodInfo]:
        request = ListMethodsRequest()
        return self._learn(await self.call("ListMethods", request, ListMethodsResponse, timeout))

    async def list_models(self, *, timeout: float | None = None) -> list[ModelInfo]:
        reply = await self.call("ListModels", ListModelsRequest(), ListModelsResponse, timeout)
        return list(reply.models)

    @cached_property
    def evaluator(self) -> AsyncEvaluator:
        return AsyncEvaluator(self)

    @cached_property
    def experiments(self) -> AsyncExperiments:
        return AsyncExperiments(self)

    async def call(
        self, rpc: str, sent: Sent, reply_type: type[M], timeout: float | None = None
    ) -> M:
        with self._translated_errors():
            if isinstance(sent, Message):
                return cast(
                    M, await open_call(self._channel, rpc, reply_type)(sent, timeout=timeout)
                )
            call = open_call(self._upload_channel, rpc, reply_type).future(sent, timeout=timeout)
            try:
                return cast(M, await asyncio.to_thread(call.result))
            finally:
                call.cancel()

    async def replies(
        self, rpc: str, sent: Sent, reply_type: type[M], timeout: float | None = None
    ) -> AsyncGenerator[M, None]:
        uploads = not isinstance(sent, Message)
        channel = self._upload_channel if uploads else self._channel
        call = open_call(channel, rpc, reply_type)(sent, timeout=timeout)
        try:
            with self._translated_errors():
                async for reply in _read_in_threads(call) if uploads else call:
                    yield reply
        finally:
            call.cancel()

    async def close(self) -> None:
        self._upload_channel.close()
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


async def _read_in_threads(replies: Iterator[M]) -> AsyncIterator[M]:
    while (reply := await asyncio.to_thread(next, replies, None)) is not None:
        yield reply
