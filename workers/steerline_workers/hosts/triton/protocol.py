"""What a host, the model and `deploy/triton/engine/config.pbtxt` agree on.

A host holds one session on one stream. Each inference has the session's random id as its own, and
one input of bytes. The engine's messages are responses to the session's newest inference, and an
older one ends with an empty report. One endless inference would not do: some releases of Triton
keep all of an inference's responses in memory until it ends.
"""

import struct

MODEL = "engine"

OPEN = "OPEN"
"""`Bearer TOKEN`. It is answered by a greeting."""
COMMANDS = "COMMANDS"
"""Framed commands. An empty command only asks for a sign of life."""
OUTPUT = "MESSAGE"
"""A message after its `NUMBER`, since responses to two inferences can overtake each other."""
NUMBER = struct.Struct("<Q")

TOKEN_VARIABLE = "STEERLINE_TRITON_TOKEN"
CA_VARIABLE = "STEERLINE_TRITON_CA_FILE"
CONFIG_VARIABLE = "STEERLINE_TRITON_ENGINE"
"""An `EngineConfig` as JSON, for the model."""
LIFELINE_VARIABLE = "STEERLINE_TRITON_LIFELINE"
"""A unix socket by which the model and the process that started Triton see each other end."""
