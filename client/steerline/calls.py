"""Every RPC of the API, by its name."""

from collections.abc import Iterator
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from steerline.v1 import (
    access_pb2,
    controller_service_pb2,
    evaluator_pb2,
    experiment_service_pb2,
    generation_pb2,
    jobs_pb2,
    query_service_pb2,
    rating_pb2,
    studies_pb2,
    workers_pb2,
)

Sent = Message | Iterator[Message]

_MODULES = (
    access_pb2,
    controller_service_pb2,
    evaluator_pb2,
    experiment_service_pb2,
    generation_pb2,
    jobs_pb2,
    query_service_pb2,
    rating_pb2,
    studies_pb2,
    workers_pb2,
)
_RPCS = {
    rpc.name: rpc
    for module in _MODULES
    for service in module.DESCRIPTOR.services_by_name.values()
    for rpc in service.methods
}


def call_shape(rpc: MethodDescriptor) -> str:
    """As gRPC names its functions, such as `unary_stream`."""
    sides = rpc.client_streaming, rpc.server_streaming
    return "_".join("stream" if streams else "unary" for streams in sides)


def request_type(name: str) -> type[Message]:
    return GetMessageClass(_RPCS[name].input_type)


def open_call(
    channel: grpc.Channel | grpc.aio.Channel, name: str, reply_type: type[Message]
) -> Any:
    rpc = _RPCS[name]
    return getattr(channel, call_shape(rpc))(
        f"/{rpc.containing_service.full_name}/{name}",
        request_serializer=lambda request: request.SerializeToString(),
        response_deserializer=reply_type.FromString,
    )
