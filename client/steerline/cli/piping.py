"""A table that arrives on standard input, or through another pipe."""

import re
import sys
from contextlib import nullcontext
from pathlib import Path

import typer

_MAX_MEBIBYTES = 256
_JSON_START = re.compile(rb"[^\w#\"]*[{\[]")


def read_pipe(path: Path) -> tuple[Path, bytes]:
    """A name that says how to read it, and all of it, since commands read a table twice."""
    with nullcontext(sys.stdin.buffer) if str(path) == "-" else path.open("rb") as pipe:
        content = pipe.read((_MAX_MEBIBYTES << 20) + 1)
    if len(content) > _MAX_MEBIBYTES << 20:
        raise typer.TyperException(f"a pipe may carry {_MAX_MEBIBYTES} MiB; give a file's name")
    if path.suffix:
        return path, content
    return Path("stdin.jsonl" if _JSON_START.match(content[:80]) else "stdin.csv"), content
