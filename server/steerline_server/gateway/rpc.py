"""Serves a plain object as a gRPC service: messages in and out, `SteerlineError` as a status."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import aclosing
from typing import Any, TypeAlias, cast

import grpc
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass

from steerline.calls import call_shape
from steerline.errors import SteerlineError, invalid
from steerline_server.gateway.access import Guard, identity
from steerline_server.gateway.validation import check_message

# Clients drop a status of over 8 KiB, and a byte outside ASCII is sent as three.
MAX_ERROR_BYTES = 2000

_Context: TypeAlias = "grpc.aio.ServicerContext[bytes, bytes]"


def add_service(
    server: grpc.aio.Server, guard: Guard, descriptor: ServiceDescriptor, parts: Sequence[object]
) -> None:
    """Routes each RPC to the method of that name on one of `parts`. Any other is unimplemented.

    Only a call that `guard` admits reaches it. It takes a checked request, or an iterator of
    unchecked ones for a client's stream. It is a coroutine, or a generator for a server's stream.
    """
    handlers = {
        rpc.name: _handler(guard, rpc, getattr(part, rpc.name))
        for rpc in descriptor.methods
        for part in parts
        if hasattr(part, rpc.name)
    }
    generic = grpc.method_handlers_generic_handler(descriptor.full_name, handlers)
    server.add_generic_rpc_handlers([generic])


def _handler(
    guard: Guard, rpc: MethodDescriptor, method: Callable[[Any], Any]
) -> "grpc.RpcMethodHandler[bytes, bytes]":
    request_type = GetMessageClass(rpc.input_type)

    def decode(body: bytes) -> Message:
        # Left to gRPC, a failure here would reach the caller as UNKNOWN.
        try:
            return request_type.FromString(body)
        except DecodeError:
            raise invalid(f"request: cannot be decoded as {rpc.input_type.full_name}") from None

    async def admit(context: _Context) -> None:
        metadata = dict(tuple(context.invocation_metadata() or ()))
        identity.set(await guard.admit(rpc, str(metadata.get("authorization", ""))))

    async def decode_all(bodies: AsyncIterator[bytes], context: _Context) -> AsyncIterator[Message]:
        async for body in bodies:
            await admit(context)
            yield decode(body)

    def read(sent: Any, context: _Context) -> Any:
        if rpc.client_streaming:
            return decode_all(sent, context)
        check_message(request := decode(sent))
        return request

    async def handle(sent: Any, context: _Context) -> Any:
        try:
            await admit(context)
            if not rpc.server_streaming:
                return (await method(read(sent, context))).SerializeToString()
            # Written, not yielded: gRPC abandons a generator that is cancelled under backpressure,
            # and its work would go on until it was collected.
            async with aclosing(method(read(sent, context))) as replies:
                async for reply in replies:
                    # Again for each message, so that revoking a key ends its streams too.
                    await admit(context)
                    await context.write(reply.SerializeToString())
        except SteerlineError as error:
            encoded = error.message.encode()
            ellipsis = "…" * (len(encoded) > MAX_ERROR_BYTES)
            details = encoded[:MAX_ERROR_BYTES].decode(errors="ignore") + ellipsis
            await context.abort(error.code, details)

    wrap = getattr(grpc, f"{call_shape(rpc)}_rpc_method_handler")
    return cast("grpc.RpcMethodHandler[bytes, bytes]", wrap(handle))
