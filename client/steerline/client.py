"""The sync and async clients. Every failed call raises a `SteerlineError`."""

import asyncio
import re
from collections.abc import AsyncGenerator, AsyncIterator, Generator, Iterable, Iterator
from contextlib import aclosing, contextmanager
from functools import cached_property
from types import ModuleType
from typing import Any, Self, Unpack, cast

import grpc
from google.protobuf.message import Message

from steerline.access import Access, AsyncAccess
from steerline.addresses import TLS_SCHEME, channel_options
from steerline.calls import Sent, open_call
from steerline.catalogue import Catalogue
from steerline.controllers import AsyncControllers, Controllers
from steerline.credentials import Credentials
from steerline.errors import REQUEST_ID, RETRY_AFTER, SteerlineError, invalid
from steerline.evaluator import AsyncEvaluator, Evaluator
from steerline.experiments import AsyncExperiments, Experiments
from steerline.queries import AsyncQueries, Queries
from steerline.rating import AsyncRating, Rating
from steerline.requests import M, Options, build_request, knows_methods
from steerline.studies import AsyncStudies, Studies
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
from steerline.v1.workers_pb2 import ListWorkersRequest, ListWorkersResponse
from steerline.wording import shown


class _BaseClient:
    """All that does not depend on how a call is waited for."""

    def __init__(self, address: str, credentials: Credentials) -> None:
        if not address or address.startswith(("http://", "https://")):
            forms = f"HOST:PORT, {TLS_SCHEME}HOST:PORT or unix:PATH"
            raise invalid(f"address: must be {forms}; got {shown(address)}")
        self.address = address
        self._metadata = credentials.metadata(address)
        self._tls = credentials.tls(address)
        self._catalogue = Catalogue()

    def _open(self, api: ModuleType) -> Any:
        """A channel of `grpc` or of `grpc.aio`."""
        target = self.address.removeprefix(TLS_SCHEME)
        if self._tls:
            return api.secure_channel(target, self._tls, channel_options(self.address))
        return api.insecure_channel(target, channel_options(self.address))

    def _with(self, timeout: float | None) -> dict[str, object]:
        return {"timeout": timeout, "metadata": self._metadata}

    def _learn(self, listing: ListMethodsResponse) -> list[MethodInfo]:
        self._catalogue = Catalogue(listing.plugin_files)
        return list(listing.methods)

    def _unreachable(self, details: str) -> str:
        reason = details.rpartition(": ")[2]
        if self._tls and re.search("handshake|ssl|verif", details, re.IGNORECASE):
            return (
                f"cannot trust the gateway at {self.address} ({reason}); it must serve TLS with a "
                "certificate for that name, and STEERLINE_CA_FILE names a private authority"
            )
        if not self._tls and re.search("closed|reset|end of", reason, re.IGNORECASE):
            reason += f"; if it serves TLS, put {TLS_SCHEME} before the address"
        return f"no gateway answers at {self.address}: {reason}"

    @contextmanager
    def _translated_errors(self) -> Iterator[None]:
        try:
            yield
        except grpc.RpcError as error:
            code, message = error.code(), error.details() or error.code().name
            if code == grpc.StatusCode.CANCELLED and message == code.name:
                # So gRPC itself drops a call that finds a thousand waiting to reach the gateway.
                code = grpc.StatusCode.RESOURCE_EXHAUSTED
                message = f"the gateway at {self.address} is overloaded; retry later"
            elif code == grpc.StatusCode.DEADLINE_EXCEEDED:
                message = "the request did not finish within its timeout"
            elif code == grpc.StatusCode.UNIMPLEMENTED:
                message = f"the gateway at {self.address} does not run this service (see --only)"
            elif message.startswith("failed to connect"):
                message = self._unreachable(message)
            failure = SteerlineError(code, message)
            trailers = dict(iter(cast(Iterable[tuple[str, str]], error.trailing_metadata() or ())))
            failure.request_id = trailers.get(REQUEST_ID)
            if RETRY_AFTER in trailers:
                failure.retry_seconds = int(trailers[RETRY_AFTER]) / 1000
            raise failure from None


class Client(_BaseClient):
    """Calls the gateway at `[grpcs://]HOST:PORT` or `unix:PATH`. Threads may share one."""

    def __init__(self, address: str, credentials: Credentials | None = None) -> None:
        super().__init__(address, credentials or Credentials())
        self._channel = self._open(grpc)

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

    def list_workers(self, *, timeout: float | None = None) -> ListWorkersResponse:
        """The live workers, and how many tasks wait in each queue."""
        return self.call("ListWorkers", ListWorkersRequest(), ListWorkersResponse, timeout)

    @cached_property
    def evaluator(self) -> Evaluator:
        """Variants, prompt sets, runs, jobs and metrics."""
        return Evaluator(self)

    @cached_property
    def controllers(self) -> Controllers:
        """Training, and the controllers that it makes."""
        return Controllers(self)

    @cached_property
    def experiments(self) -> Experiments:
        """A/B tests: assignment, events and analysis."""
        return Experiments(self)

    @cached_property
    def queries(self) -> Queries:
        """Search queries for a shop's products."""
        return Queries(self)

    @cached_property
    def studies(self) -> Studies:
        """Rating studies, as an analyst runs them."""
        return Studies(self)

    @cached_property
    def rating(self) -> Rating:
        """The queues of the rater whose key this client has."""
        return Rating(self)

    @cached_property
    def access(self) -> Access:
        """API keys."""
        return Access(self)

    def call(self, rpc: str, sent: Sent, reply_type: type[M], timeout: float | None = None) -> M:
        """Any RPC that has one reply, by its name."""
        with self._translated_errors():
            return cast(M, open_call(self._channel, rpc, reply_type)(sent, **self._with(timeout)))

    def replies(
        self, rpc: str, sent: Sent, reply_type: type[M], timeout: float | None = None
    ) -> Generator[M, None, None]:
        """Any RPC that has a stream of replies, by its name."""
        call = open_call(self._channel, rpc, reply_type)(sent, **self._with(timeout))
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

    def __init__(self, address: str, credentials: Credentials | None = None) -> None:
        super().__init__(address, credentials or Credentials())
        self._channel = self._open(grpc.aio)
        # When a gateway refuses an upload midway, grpc.aio reports an internal error in place of
        # the reason. A sync channel keeps it, and reads the file off the event loop.
        self._upload_channel = self._open(grpc)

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

    async def list_workers(self, *, timeout: float | None = None) -> ListWorkersResponse:
        return await self.call("ListWorkers", ListWorkersRequest(), ListWorkersResponse, timeout)

    @cached_property
    def evaluator(self) -> AsyncEvaluator:
        return AsyncEvaluator(self)

    @cached_property
    def controllers(self) -> AsyncControllers:
        return AsyncControllers(self)

    @cached_property
    def experiments(self) -> AsyncExperiments:
        return AsyncExperiments(self)

    @cached_property
    def queries(self) -> AsyncQueries:
        return AsyncQueries(self)

    @cached_property
    def studies(self) -> AsyncStudies:
        return AsyncStudies(self)

    @cached_property
    def rating(self) -> AsyncRating:
        return AsyncRating(self)

    @cached_property
    def access(self) -> AsyncAccess:
        return AsyncAccess(self)

    async def call(
        self, rpc: str, sent: Sent, reply_type: type[M], timeout: float | None = None
    ) -> M:
        with self._translated_errors():
            if isinstance(sent, Message):
                return cast(
                    M, await open_call(self._channel, rpc, reply_type)(sent, **self._with(timeout))
                )
            call = open_call(self._upload_channel, rpc, reply_type).future(
                sent, **self._with(timeout)
            )
            try:
                return cast(M, await asyncio.to_thread(call.result))
            finally:
                call.cancel()

    async def replies(
        self, rpc: str, sent: Sent, reply_type: type[M], timeout: float | None = None
    ) -> AsyncGenerator[M, None]:
        uploads = not isinstance(sent, Message)
        channel = self._upload_channel if uploads else self._channel
        call = open_call(channel, rpc, reply_type)(sent, **self._with(timeout))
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
