"""Generates the Python stubs from proto/. With --check, lints the protos and compares the stubs."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from google.protobuf.descriptor_pb2 import FileDescriptorSet
from protovalidate._gen.buf.validate import validate_pb

ROOT = Path(__file__).resolve().parent.parent
PROTO, CLIENT = ROOT / "proto", ROOT / "client"
TOOLS = Path(sys.executable).parent
RULES = "buf/validate/validate.proto"


def run(*command: object) -> None:
    path = f"{TOOLS}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(list(map(str, command)), check=True, cwd=ROOT, env=os.environ | {"PATH": path})


def compile_protos(scratch: Path) -> dict[Path, str]:
    """Leaves the API's image in `scratch` and returns each stub's text by its path."""
    # protovalidate's wheel holds its rules as a descriptor only.
    rules = FileDescriptorSet()
    rules.file.add().ParseFromString(validate_pb.desc().proto.to_binary())
    (scratch / "rules.binpb").write_bytes(rules.SerializeToString())

    protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{PROTO}"]
    protoc.append(f"--descriptor_set_in={scratch / 'rules.binpb'}")
    files = sorted(PROTO.rglob("*.proto"))
    services = [file for file in files if "\nservice " in file.read_text()]
    run(*protoc, "--include_imports", "--include_source_info", f"-o{scratch}/api.binpb", *files)
    run(*protoc, f"--python_out={scratch}", f"--mypy_out=quiet:{scratch}", *files, RULES)
    run(*protoc, f"--grpc_python_out={scratch}", f"--mypy_grpc_out=quiet:{scratch}", *services)

    # The rules' stub moves into our package, so that installing does not claim the name `buf`.
    (scratch / "buf/validate").rename(scratch / "steerline/validate")
    return {
        CLIENT / stub.relative_to(scratch): stub.read_text()
        .replace("from buf.validate import", "from steerline.validate import")
        .replace("'buf.validate.validate_pb2'", "'steerline.validate.validate_pb2'")
        for stub in scratch.rglob("*_pb2*")
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    check = parser.parse_args().check
    with tempfile.TemporaryDirectory() as scratch:
        stubs = compile_protos(Path(scratch))
        if check:
            run(TOOLS / "buf", "lint", f"{scratch}/api.binpb", "--config", PROTO / "buf.yaml",
                "--path", "steerline")  # fmt: skip
    stored = {
        path: path.read_text() for path in CLIENT.rglob("*_pb2*.py*") if path.suffix != ".pyc"
    }
    if check:
        if stored != stubs:
            sys.exit("The stubs are out of date: run `make stubs`.")
        return
    for path in stored:
        path.unlink()
    for path, text in stubs.items():
        path.write_text(text)


if __name__ == "__main__":
    main()
