"""Frames the protobuf messages between a host and its engine."""

import struct
from collections.abc import Iterator
from typing import BinaryIO

from google.protobuf.message import Message

from steerline.v1.engine_pb2 import EngineEvent

HEADER = struct.Struct("<I")


def frame(message: Message, *, deterministic: bool = False) -> bytes:
    body = message.SerializeToString(deterministic=deterministic)
    return HEADER.pack(len(body)) + body


def take_bodies(received: bytearray) -> Iterator[bytes]:
    """Removes the frames that are whole."""
    while len(received) >= HEADER.size:
        end = HEADER.size + HEADER.unpack_from(received)[0]
        if len(received) < end:
            return
        body = bytes(received[HEADER.size : end])
        del received[:end]
        yield body


def bodies_in(frames: bytes) -> Iterator[bytes]:
    return take_bodies(bytearray(frames))


def read_body(incoming: BinaryIO) -> bytes:
    if len(header := incoming.read(HEADER.size)) == HEADER.size:
        (size,) = HEADER.unpack(header)
        if len(body := incoming.read(size)) == size:
            return body
    raise ConnectionError("the host has gone")


def is_last(event: EngineEvent) -> bool:
    """Whether its request is over."""
    return event.HasField("failure") or event.update.HasField("result")
