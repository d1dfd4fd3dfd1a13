"""Serves a plain object as a gRPC service: messages in and out, `SteerlineError` as a status."""

import math
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import aclosing, nullcontext
from typing import Any, NamedTuple, TypeAlias, cast

import grpc
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass

from steerline.calls import call_shape
from steerline.errors import REQUEST_ID, RETRY_AFTER, SteerlineError, invalid
from steerline.v1.access_pb2 import ApiKey
from steerline_server.gateway.access import Guard, identity
from steerline_server.gateway.calls import Call, current_call, recorded
from steerline_server.gateway.limits import Meter, within_limits
from steerline_server.gateway.validation import check_message

# Clients drop a status of over 8 KiB, and a byte outside ASCII is sent as three.
MAX_ERROR_BYTES = 2000

_Context: TypeAlias = "grpc.aio.ServicerContext[bytes, bytes]"


class Door(NamedTuple):
    """What every call passes on its way in."""

    guard: Guard
    meter: Meter
    log_prompts: bool


def add_service(
    server: grpc.aio.Server, door: Door, descriptor: ServiceDescriptor, parts: Sequence[object]
) -> None:
    """Routes each RPC to the method of that name on one of `parts`. Any other is unimplemented.

    Only a call that `door` admits reaches it. It takes a checked request, or an iterator of
    unchecked ones for a client's stream. It is a coroutine, or a generator for a server's stream.
    """
    handlers = {
        rpc.name: _handler(door, rpc, getattr(part, rpc.name))
        for rpc in descriptor.methods
        for part in parts
        if hasattr(part, rpc.name)
    }
    generic = grpc.method_handlers_generic_handler(descriptor.full_name, handlers)
    server.add_generic_rpc_handlers([generic])


def _handler(
    door: Door, rpc: MethodDescriptor, method: Callable[[Any], Any]
) -> "grpc.RpcMethodHandler[bytes, bytes]":
    request_type = GetMessageClass(rpc.input_type)
    # So that an admin can always lift a limit, their own included.
    is_limited = rpc.containing_service.file is not ApiKey.DESCRIPTOR.file

    def decode(body: bytes) -> Message:
        # Left to gRPC, a failure here would reach the caller as UNKNOWN.
        try:
            return request_type.FromString(body)
        except DecodeError:
            raise invalid(f"request: cannot be decoded as {rpc.input_type.full_name}") from None

    async def admit(context: _Context) -> None:
        metadata = dict(tuple(context.invocation_metadata() or ()))
        identity.set(await door.guard.admit(rpc, str(metadata.get("authorization", ""))))

    async def decode_all(bodies: AsyncIterator[bytes], context: _Context) -> AsyncIterator[Message]:
        async for body in bodies:
            await admit(context)
            yield decode(body)

    def read(sent: Any, context: _Context) -> Any:
        if rpc.client_streaming:
            return decode_all(sent, context)
        check_message(request := decode(sent))
        return request

    async def answer(sent: Any, context: _Context, call: Call) -> Any:
        await admit(context)
        if (key := identity.get()).name:
            call.facts |= {"key_name": key.name, "owner": key.owner}
        async with within_limits(door.meter, key, call.id) if is_limited else nullcontext():
            if not rpc.server_streaming:
                return (await method(read(sent, context))).SerializeToString()
            # Written, not yielded: gRPC abandons a generator that is cancelled under backpressure,
            # and its work would go on until it was collected.
            async with aclosing(method(read(sent, context))) as replies:
                async for reply in replies:
                    # Again for each message, so that revoking a key ends its streams too.
                    await admit(context)
                    await context.write(reply.SerializeToString())

    async def handle(sent: Any, context: _Context) -> Any:
        current_call.set(call := Call(rpc.name, door.log_prompts, context.time_remaining))
        context.set_trailing_metadata(((REQUEST_ID, call.id),))
        try:
            with recorded(call):
                return await answer(sent, context, call)
        except SteerlineError as error:
            await _refuse(context, call, error)
        except Exception as error:
            message = f"request {call.id} failed with {type(error).__name__}; the log has more"
            await _refuse(context, call, SteerlineError(grpc.StatusCode.INTERNAL, message))

    wrap = getattr(grpc, f"{call_shape(rpc)}_rpc_method_handler")
    return cast("grpc.RpcMethodHandler[bytes, bytes]", wrap(handle))


async def _refuse(context: _Context, call: Call, error: SteerlineError) -> None:
    encoded = error.message.encode()
    ellipsis = "…" * (len(encoded) > MAX_ERROR_BYTES)
    trailers = {REQUEST_ID: call.id}
    if error.retry_seconds is not None:
        trailers[RETRY_AFTER] = str(math.ceil(error.retry_seconds * 1000))
    details = encoded[:MAX_ERROR_BYTES].decode(errors="ignore") + ellipsis
    await context.abort(error.code, details, tuple(trailers.items()))
