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


class Server(NamedTuple):
    address: str
    gateway: psutil.Process


@contextmanager
def serve(model: str, *options: str) -> Iterator[Server]:
    """With a store of its own, as the user's may ask for keys."""
    with (
        TemporaryDirectory() as home,
        start_server("--home", home, "--only", "generation", "--model", model, *options) as server,
    ):
        yield server


@contextmanager
def start_server(*options: str) -> Iterator[Server]:
    """A server with the default settings but for `options`, whatever the environment says."""
    command = [Path(sys.executable).with_name("steerline"), "serve", "--listen", "127.0.0.1:0"]
    environment = {k: v for k, v in os.environ.items() if not k.startswith("STEERLINE_")}
    with subprocess.Popen(
        [*command, *options],
        stdout=subprocess.PIPE,
        text=True,
        env=environment,
    ) as gateway:
        try:
            assert gateway.stdout
            if not (greeting := gateway.stdout.readline()):
                raise SystemExit("the server did not start")
            yield Server(greeting.split()[-1], psutil.Process(gateway.pid))
        finally:
            gateway.terminate()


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
