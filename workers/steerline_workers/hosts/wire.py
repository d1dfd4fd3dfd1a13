"""Frames the protobuf messages between a host and its engine."""

import struct
from collections.abc import Iterator

from google.protobuf.message import Message

from steerline.v1.engine_pb2 import EngineEvent

HEADER = struct.Struct("<I")


def frame(message: Message, *, deterministic: bool = False) -> bytes:
    body = message.SerializeToString(deterministic=deterministic)
    return HEADER.pack(len(body)) + body


def bodies_in(frames: bytes) -> Iterator[bytes]:
    end = 0
    while end < len(frames):
        start = end + HEADER.size
        end = start + HEADER.unpack_from(frames, end)[0]
        yield frames[start:end]


def is_last(event: EngineEvent) -> bool:
    """Whether its request is over."""
    return event.HasField("failure") or event.update.HasField("result")
