"""Serves a plain object as a gRPC service: messages in and out, `SteerlineError` as a status."""

from collections.abc import Callable
from contextlib import aclosing
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass

from steerline.errors import SteerlineError, invalid

# Clients drop a status of over 8 KiB, and a byte outside ASCII is sent as three.
MAX_ERROR_BYTES = 2000


def add_service(server: grpc.aio.Server, descriptor: ServiceDescriptor, service: object) -> None:
    """Routes each RPC to the method of that name: a coroutine, or a generator for a stream."""
    handlers = {rpc.name: _handler(rpc, getattr(service, rpc.name)) for rpc in descriptor.methods}
    generic = grpc.method_handlers_generic_handler(descriptor.full_name, handlers)
    server.add_generic_rpc_handlers([generic])


def _handler(
    rpc: MethodDescriptor, method: Callable[[Message], Any]
) -> "grpc.RpcMethodHandler[bytes, bytes]":
    request_type = GetMessageClass(rpc.input_type)

    def decode(body: bytes) -> Message:
        # Left to gRPC, a failure here would reach the caller as UNKNOWN.
        try:
            return request_type.FromString(body)
        except DecodeError:
            raise invalid(f"request: cannot be decoded as {rpc.input_type.full_name}") from None

    async def handle(body: bytes, context: "grpc.aio.ServicerContext[bytes, bytes]") -> Any:
        try:
            if not rpc.server_streaming:
                return (await method(decode(body))).SerializeToString()
            # Written, not yielded: gRPC abandons a generator that is cancelled under backpressure,
            # and its work would go on until it was collected.
            async with aclosing(method(decode(body))) as replies:
                async for reply in replies:
                    await context.write(reply.SerializeToString())
        except SteerlineError as error:
            encoded = error.message.encode()
            ellipsis = "…" * (len(encoded) > MAX_ERROR_BYTES)
            details = encoded[:MAX_ERROR_BYTES].decode(errors="ignore") + ellipsis
            await context.abort(error.code, details)

    if rpc.server_streaming:
        return grpc.unary_stream_rpc_method_handler(handle)
    return grpc.unary_unary_rpc_method_handler(handle)
