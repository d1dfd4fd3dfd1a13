"""Answers every repeat of a request that has an idempotency key with the first one's result."""

import asyncio
import hashlib
import uuid
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress

from grpc import StatusCode

from steerline.errors import SteerlineError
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

Updates = AsyncGenerator[StreamGenerateResponse, None]

_POLL_SECONDS = 0.1
_SWEEP_SECONDS = 300


async def generate_once(
    store: Store, request: GenerateRequest, seed: int, generate: Callable[[], Updates]
) -> Updates:
    """`generate` runs `request`, which by then has lost its key and has a seed."""
    key = request.idempotency_key
    request.ClearField("idempotency_key")
    digest = hashlib.sha256(request.SerializeToString(deterministic=True)).digest()
    attempt = Attempt(identity.get().owner, key, digest, uuid.uuid4().hex)
    while (claimed := await store.write(generations.claim, attempt, seed)) is None:
        await asyncio.sleep(_POLL_SECONDS)
    if isinstance(claimed, GenerateResponse):
        if call := current_call.get():
            call.facts["repeat_of"] = claimed.request_id
        pieces = [Piece(index=index, text=text) for index, text in enumerate(_texts(claimed))]
        yield StreamGenerateResponse(pieces=[each for each in pieces if each.text], result=claimed)
        return
    if not request.HasField("seed"):
        request.seed = claimed
    renewal = asyncio.create_task(_keep_lease(store, attempt))
    stored = refused = False
    try:
        async with aclosing(generate()) as updates:
            async for update in updates:
                if update.HasField("result"):
                    await _settle(store, attempt, update.result)
                    stored = True
                yield update
    except SteerlineError as error:
        refused = error.code == StatusCode.INVALID_ARGUMENT
        raise
    finally:
        renewal.cancel()
        if not stored:
            with suppress(StoreUnavailable):
                await store.write(generations.release, attempt, forget=refused)


async def keep_forgetting(store: Store) -> None:
    """Deletes the results that are past their time, until it is cancelled."""
    while True:
        with suppress(StoreUnavailable):
            while await store.write(generations.forget_old):
                pass
        await asyncio.sleep(_SWEEP_SECONDS)


async def _settle(store: Store, attempt: Attempt, result: GenerateResponse) -> None:
    first = await store.write(generations.finish, attempt, result)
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
