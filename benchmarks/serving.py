"""Runs a real `steerline serve`, and clients that keep it busy."""

import asyncio
import os
import subprocess
import sys
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, TypeVar

import psutil

Item = TypeVar("Item")
Result = TypeVar("Result")
STEERLINE = Path(sys.executable).with_name("steerline")


class Server(NamedTuple):
    address: str
    gateway: psutil.Process


def environment() -> dict[str, str]:
    """Ours, without the user's settings, and with bytecode kept as an installed package has it."""
    left_out = "STEERLINE_", "PYTHONDONTWRITEBYTECODE"
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(left_out)}
    # Benchmarks send their prompts more than once, which would flatter them.
    return inherited | {"STEERLINE_REUSE_SHARE": "0"}


@contextmanager
def serve(model: str, *options: str) -> Iterator[Server]:
    """With a store of its own, as the user's may ask for keys."""
    with (
        TemporaryDirectory() as home,
        start_server("--home", home, "--only", "generation", "--model", model, *options) as server,
    ):
        yield server


@contextmanager
def start_server(*options: str, stderr: int | None = None) -> Iterator[Server]:
    with start_command("serve", "--listen", "127.0.0.1:0", *options, stderr=stderr) as started:
        yield Server(*started)


@contextmanager
def start_command(
    *arguments: str, stderr: int | None = None
) -> Iterator[tuple[str, psutil.Process]]:
    """The last word of its greeting, and its process."""
    # A line for each call would bury the report.
    quiet = {"STEERLINE_LOG_LEVEL": "warning"} if stderr is None else {}
    with subprocess.Popen(
        [STEERLINE, *arguments],
        stdout=subprocess.PIPE,
        stderr=stderr,
        text=True,
        env=environment() | quiet,
    ) as process:
        try:
            assert process.stdout
            if not (greeting := process.stdout.readline()):
                raise SystemExit(f"`steerline {' '.join(arguments)}` did not start")
            yield greeting.split()[-1], psutil.Process(process.pid)
        finally:
            process.terminate()


async def closed_loop(
    send: Callable[[Item], Awaitable[Result]], items: Iterable[Item], clients: int
) -> list[Result]:
    """Each client sends the next item as soon as its last is answered. Results are in order."""
    waiting = enumerate(items)
    results: dict[int, Result] = {}

    async def client() -> None:
        for index, item in waiting:
            results[index] = await send(item)

    async with asyncio.TaskGroup() as group:
        for _ in range(clients):
            group.create_task(client())
    return [results[index] for index in range(len(results))]
