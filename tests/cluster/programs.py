"""Runs the real Redis and `steerline worker`."""

import os
import shutil
import socket
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path

import psutil
import pytest
import redis

from steerline import Client, SteerlineError
from steerline.v1.workers_pb2 import WORKER_STATE_SERVING
from tests.server.gateway import PLUGIN, STEERLINE, environment, wait_until

PROBE = str(Path(__file__).with_name("plugin.py"))
PLUGINS = f"--plugin={PLUGIN}", f"--plugin={PROBE}"


def require_program(name: str) -> None:
    if not shutil.which(name):
        (pytest.fail if os.getenv("CI") else pytest.skip)(f"{name} is not installed")


def free_port() -> int:
    """Below the range that the system gives out, so that it is still free after a restart."""
    for port in range(20000 + os.getpid() % 500 * 20, 32000):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise AssertionError("no port is free")


class Redis:
    """Keeps nothing over a restart. With `tls`, a certificate and its key, it has no plain port."""

    def __init__(self, *options: str, tls: tuple[Path, Path] | None = None) -> None:
        require_program("redis-server")
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self._options = ["--port", self.port, *options]
        if tls:
            self._options += ["--port", 0, "--tls-port", self.port, "--tls-auth-clients", "no"]
            self._options += ["--tls-cert-file", tls[0], "--tls-key-file", tls[1]]

    def start(self) -> None:
        command = ["redis-server", "--bind", "127.0.0.1", "--save", "", *map(str, self._options)]
        self.process = psutil.Popen(command, stdout=subprocess.DEVNULL)
        wait_until(lambda: any(c.status == "LISTEN" for c in self.process.net_connections()))

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def client(self) -> redis.Redis:
        return redis.Redis("127.0.0.1", self.port, decode_responses=True)

    def __enter__(self) -> "Redis":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()


class Worker:
    def __init__(self, process: psutil.Popen) -> None:
        self.process = process

    @cached_property
    def name(self) -> str:
        """Waits until it is ready."""
        return self.process.stdout.readline().split()[-1]


@contextmanager
def starting_worker(
    broker: str, *arguments: str, stderr=None, **variables: str
) -> Iterator[Worker]:
    """Its home is a place where nothing can be read or written."""
    variables = {"STEERLINE_BROKER": broker, "STEERLINE_HOME": "/dev/null/home"} | variables
    with psutil.Popen(
        [STEERLINE, "worker", *arguments],
        env=environment(**{"STEERLINE_DRAIN_SECONDS": "0"} | variables),
        stdout=subprocess.PIPE,
        stderr=stderr,
        text=True,
    ) as process:
        try:
            yield Worker(process)
        finally:
            if process.poll() is None:
                process.kill()


@contextmanager
def working(broker: str, *arguments: str, **options) -> Iterator[Worker]:
    with starting_worker(broker, *arguments, **options) as worker:
        assert worker.name
        yield worker


class Crew(ExitStack):
    """Like workers, for tests that end some of them."""

    def __init__(self, broker: str, *arguments: str) -> None:
        super().__init__()
        self._arguments = broker, *arguments
        self._workers: list[Worker] = []

    def at_least(self, count: int, client: Client) -> dict[int, Worker]:
        """The live workers by process id, once the gateway sees just these as serving."""
        self._workers = [worker for worker in self._workers if worker.process.poll() is None]
        while len(self._workers) < count:
            self._workers.append(self.enter_context(starting_worker(*self._arguments)))
        names = {worker.name for worker in self._workers}
        # An engine may be starting again.
        wait_until(lambda: serving_workers(client) == names, seconds=180, pause=0.1)
        return {worker.process.pid: worker for worker in self._workers}


def serving_workers(client: Client) -> set[str] | None:
    with suppress(SteerlineError):
        return {w.name for w in client.list_workers().workers if w.state == WORKER_STATE_SERVING}
    return None
