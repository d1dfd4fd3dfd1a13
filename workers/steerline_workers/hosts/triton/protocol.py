"""The names that a host, the model and `deploy/triton/engine/config.pbtxt` agree on.

A host holds one session on one stream. Each inference has one input of bytes, and the session's
random id as its own. Each response is one framed message of engine.proto.
"""

MODEL = "engine"

OPEN = "OPEN"
"""`Bearer TOKEN`. It is answered by a greeting, and then by a report for each step."""
COMMANDS = "COMMANDS"
"""Framed commands. They have no answer of their own."""
PROBE = "PROBE"
"""Any bytes. It is answered by an empty report."""
OUTPUT = "MESSAGE"

TOKEN_VARIABLE = "STEERLINE_TRITON_TOKEN"
CA_VARIABLE = "STEERLINE_TRITON_CA_FILE"
CONFIG_VARIABLE = "STEERLINE_TRITON_ENGINE"
"""An `EngineConfig` as JSON, for the model."""
LIFELINE_VARIABLE = "STEERLINE_TRITON_LIFELINE"
"""A unix socket by which the model and the process that started Triton see each other end."""
