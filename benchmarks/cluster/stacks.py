"""Starts a real gateway with each kind of host behind it."""

import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from benchmarks.serving import environment, start_command, start_server

EMBEDDED, CELERY, TRITON = HOSTS = "embedded", "Celery", "Triton"


@dataclass
class Stack:
    address: str
    processes: dict[str, psutil.Process]
    """By role. An engine's own process is under "engine"."""
    broker: str = ""

    def cpu_seconds(self) -> dict[str, float]:
        return {role: sum(each.cpu_times()[:2]) for role, each in self.processes.items()}

    def resident_bytes(self) -> int:
        return sum(each.memory_info().rss for each in self.processes.values())


@contextmanager
def start_stack(host: str, *engine_options: str) -> Iterator[Stack]:
    """Logs are written as by default, and thrown away."""
    quiet = subprocess.DEVNULL
    with ExitStack() as stack:
        options = ["--only=generation", f"--home={stack.enter_context(TemporaryDirectory())}"]
        if host == EMBEDDED:
            server = stack.enter_context(start_server(*options, *engine_options, stderr=quiet))
            roles = {"gateway": server.gateway, "engine": server.gateway.children()[0]}
            yield Stack(server.address, roles)
            return
        broker, redis = stack.enter_context(_redis())
        roles = {"Redis": redis}
        if host == TRITON:
            triton = start_command("triton", "--listen=127.0.0.1:0", *engine_options, stderr=quiet)
            address, launcher = stack.enter_context(triton)
            roles["Triton"], roles["engine"] = launcher.children(recursive=True)
            engine_options = (f"--triton={address}",)
        worker = roles["worker"] = stack.enter_context(start_worker(broker, *engine_options))
        if host == CELERY:
            (roles["engine"],) = worker.children()
        server = stack.enter_context(start_server(*options, f"--broker={broker}", stderr=quiet))
        yield Stack(server.address, {"gateway": server.gateway, **roles}, broker)


@contextmanager
def start_whole_cluster(*engine_options: str) -> Iterator[tuple[str, psutil.Process]]:
    """That of `make cluster`: its gateway's address, and the parent of all its programs."""
    script = Path(__file__).parents[2] / "scripts/cluster.py"
    command = [sys.executable, script, "--listen=127.0.0.1:0", *engine_options]
    with TemporaryDirectory() as home:
        variables = environment() | {"STEERLINE_HOME": home}
        with psutil.Popen(command, env=variables, stdout=subprocess.PIPE, text=True) as cluster:
            try:
                yield next(x for x in cluster.stdout if "Listening" in x).split()[-1], cluster
            finally:
                cluster.terminate()


@contextmanager
def start_worker(broker: str, *options: str) -> Iterator[psutil.Process]:
    arguments = "worker", f"--broker={broker}", "--only=generation", "--drain-seconds=0", *options
    with start_command(*arguments, stderr=subprocess.DEVNULL) as (_, process):
        yield process


@contextmanager
def _redis() -> Iterator[tuple[str, psutil.Process]]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as redis:
        try:
            if not any("Ready to accept" in line for line in redis.stdout):
                raise SystemExit("Redis did not start")
            yield f"redis://127.0.0.1:{port}", redis
        finally:
            redis.terminate()
