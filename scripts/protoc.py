"""Runs protoc on proto/."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from google.protobuf.descriptor_pb2 import FileDescriptorSet
from protovalidate._gen.buf.validate import validate_pb

ROOT = Path(__file__).resolve().parent.parent
PROTO = ROOT / "proto"
FILES = sorted(PROTO.rglob("*.proto"))
TOOLS = Path(sys.executable).parent


def protoc(*arguments: object) -> None:
    # protovalidate's wheel holds its rules as a descriptor only.
    rules = FileDescriptorSet()
    rules.file.add().ParseFromString(validate_pb.desc().proto.to_binary())
    with tempfile.NamedTemporaryFile(buffering=0) as imported:
        imported.write(rules.SerializeToString())
        command = [sys.executable, "-m", "grpc_tools.protoc", f"-I{PROTO}"]
        command += [f"--descriptor_set_in={imported.name}", *map(str, arguments)]
        path = f"{TOOLS}{os.pathsep}{os.environ['PATH']}"
        subprocess.run(command, check=True, env=os.environ | {"PATH": path})


def image() -> bytes:
    """The whole API as a FileDescriptorSet, with its imports and comments."""
    with tempfile.NamedTemporaryFile() as file:
        protoc("--include_imports", "--include_source_info", f"-o{file.name}", *FILES)
        return Path(file.name).read_bytes()
