"""Frames protobuf messages for the socket between a host and its engine process."""

import struct

from google.protobuf.message import Message

HEADER = struct.Struct("<I")


def frame(message: Message) -> bytes:
    body = message.SerializeToString()
    return HEADER.pack(len(body)) + body
