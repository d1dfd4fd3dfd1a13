"""Generates the Python stubs from proto/. With --check, lints the protos and compares the stubs."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from scripts.protoc import FILES, PROTO, ROOT, TOOLS, image, protoc

CLIENT = ROOT / "client"
RULES = "buf/validate/validate.proto"


def compile_stubs(scratch: Path) -> dict[Path, str]:
    """Each stub's text, by its path."""
    services = [file for file in FILES if "\nservice " in file.read_text()]
    protoc(f"--python_out={scratch}", f"--mypy_out=quiet:{scratch}", *FILES, RULES)
    protoc(f"--grpc_python_out={scratch}", f"--mypy_grpc_out=quiet:{scratch}", *services)

    # The rules' stub moves into our package, so that installing does not claim the name `buf`.
    (scratch / "buf/validate").rename(scratch / "steerline/validate")
    return {
        CLIENT / stub.relative_to(scratch): stub.read_text()
        .replace("from buf.validate import", "from steerline.validate import")
        .replace("'buf.validate.validate_pb2'", "'steerline.validate.validate_pb2'")
        for stub in scratch.rglob("*_pb2*")
    }


def lint() -> None:
    command = [TOOLS / "buf", "lint", "-", "--config", PROTO / "buf.yaml", "--path", "steerline"]
    subprocess.run(command, input=image(), check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    check = parser.parse_args().check
    with tempfile.TemporaryDirectory() as scratch:
        stubs = compile_stubs(Path(scratch))
    stored = {
        path: path.read_text() for path in CLIENT.rglob("*_pb2*.py*") if path.suffix != ".pyc"
    }
    if check:
        lint()
        if stored != stubs:
            sys.exit("The stubs are out of date: run `make stubs`.")
        return
    for path in stored:
        path.unlink()
    for path, text in stubs.items():
        path.write_text(text)


if __name__ == "__main__":
    main()
