"""Answers every repeat of a request that has an idempotency key with the first one's result."""

import asyncio
import hashlib
import uuid
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from grpc import StatusCode

from steerline.errors import SteerlineError
from steerline.requests import M
from steerline.v1.generation_pb2 import (
    GenerateRequest,
    GenerateResponse,
    Piece,
    StreamGenerateResponse,
)
from steerline_server.gateway.access import identity
from steerline_server.gateway.calls import current_call
from steerline_server.store import generations
from steerline_server.store.database import Store, StoreUnavailable
from steerline_server.store.generations import Attempt

R = TypeVar("R")
Updates = AsyncGenerator[StreamGenerateResponse, None]

_POLL_SECONDS = 0.1
_SWEEP_SECONDS = 300


async def generate_once(
    store: Store, request: GenerateRequest, seed: int, generate: Callable[[], Updates]
) -> Updates:
    """`generate` runs `request`, which by then has lost its key and has a seed."""
    async with _claim(store, request, seed, GenerateResponse) as claim:
        if first := claim.first:
            pieces = [Piece(index=index, text=text) for index, text in enumerate(_texts(first))]
            yield StreamGenerateResponse(
                pieces=[each for each in pieces if each.text], result=first
            )
            return
        if not request.HasField("seed"):
            request.seed = claim.seed
        async with aclosing(generate()) as updates:
            async for update in updates:
                if update.HasField("result"):
                    _settle(update.result, await claim.finish(update.result))
                yield update


async def answer_once(
    store: Store, request: R, reply_type: type[M], answer: Callable[[R], Awaitable[M]]
) -> M:
    async with _claim(store, request, 0, reply_type) as claim:
        return claim.first or await claim.finish(await answer(request))


async def keep_forgetting(store: Store) -> None:
    """Deletes the results that are past their time, until it is cancelled."""
    while True:
        with suppress(StoreUnavailable):
            while await store.write(generations.forget_old):
                pass
        await asyncio.sleep(_SWEEP_SECONDS)


@dataclass
class _Claim(Generic[M]):
    store: Store
    attempt: Attempt
    first: M | None = None
    """The key's result, once it has one."""
    seed: int = 0

    async def finish(self, result: M) -> M:
        stored = await self.store.write(
            generations.finish, self.attempt, result.SerializeToString()
        )
        self.first = result.FromString(stored)
        return self.first


@asynccontextmanager
async def _claim(
    store: Store, request: Any, seed: int, reply_type: type[M]
) -> AsyncIterator[_Claim[M]]:
    """Waits while another attempt holds the request's key, and takes the key off the request."""
    key = request.idempotency_key
    request.ClearField("idempotency_key")
    content = request.DESCRIPTOR.name.encode() + request.SerializeToString(deterministic=True)
    attempt = Attempt(identity.get().owner, key, hashlib.sha256(content).digest(), uuid.uuid4().hex)
    while (claimed := await store.write(generations.claim, attempt, seed)) is None:
        await asyncio.sleep(_POLL_SECONDS)
    if isinstance(claimed, bytes):
        first: Any = reply_type.FromString(claimed)
        if call := current_call.get():
            call.facts["repeat_of"] = first.request_id
        yield _Claim(store, attempt, first)
        return
    claim, refused = _Claim[M](store, attempt, seed=claimed), False
    renewal = asyncio.create_task(_keep_lease(store, attempt))
    try:
        yield claim
    except SteerlineError as error:
        refused = error.code == StatusCode.INVALID_ARGUMENT
        raise
    finally:
        renewal.cancel()
        if claim.first is None:
            with suppress(StoreUnavailable):
                await store.write(generations.release, attempt, forget=refused)


def _settle(result: GenerateResponse, first: GenerateResponse) -> None:
    if _texts(first) != _texts(result):
        # Our pieces may have gone out already.
        message = "a repeat of this request finished first; send it again for that result"
        raise SteerlineError(StatusCode.UNAVAILABLE, message)
    result.CopyFrom(first)


async def _keep_lease(store: Store, attempt: Attempt) -> None:
    while True:
        await asyncio.sleep(generations.LEASE.total_seconds() / 4)
        with suppress(StoreUnavailable):
            await store.write(generations.renew, attempt)


def _texts(result: GenerateResponse) -> list[str]:
    return [output.text for output in result.outputs]
