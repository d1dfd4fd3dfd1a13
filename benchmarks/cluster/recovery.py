"""How soon a cluster acts on each fault. The tests check what it does; this, how fast.

python -m benchmarks.cluster.recovery [--model M]
"""

import os
import signal
import subprocess
import time
from argparse import ArgumentParser
from collections.abc import Callable, Iterator
from contextlib import suppress
from tempfile import TemporaryDirectory

import psutil

from benchmarks.cluster.stacks import CELERY, TRITON, Stack, start_stack, start_worker
from benchmarks.reporting import machine, table, verdict
from benchmarks.serving import start_server
from steerline import Client, SteerlineError
from steerline_workers.config import DEFAULT_MODEL

LONG = {"prompt": "The issue focused on", "min_tokens": 900, "max_tokens": 900}
SHORT = LONG | {"min_tokens": 48, "max_tokens": 48}

Row = tuple[str, float, float]


def stopping(stack: Stack) -> Iterator[Row]:
    """Until the engine's process uses no more processor time."""
    with Client(stack.address) as client:
        next(stream := client.stream(**LONG))
        yield "Client gone: the engine stops", _until_idle(stack, stream.close), 1
        with suppress(SteerlineError):
            client.generate(**LONG, timeout=1)
        yield "Deadline passed: the engine stops", _until_idle(stack, lambda: None), 1
    with TemporaryDirectory() as home:
        options = "--only=generation", f"--home={home}", f"--broker={stack.broker}"
        with (
            start_server(*options, stderr=subprocess.DEVNULL) as doomed,
            Client(doomed.address) as client,
        ):
            next(stream := client.stream(**LONG))
            yield "Gateway killed: the engine stops", _until_idle(stack, doomed.gateway.kill), 1


def taking_over(stack: Stack, model: str) -> Iterator[Row]:
    first = stack.processes["worker"]
    with start_worker(stack.broker, f"--model={model}") as second, Client(stack.address) as client:
        for name, number in (("frozen", signal.SIGSTOP), ("killed", signal.SIGKILL)):
            while len(client.list_workers().workers) < 2:
                time.sleep(0.1)
            time.sleep(1)
            before = {worker: _engine_seconds(worker) for worker in (first, second)}
            stream = client.stream(**SHORT)
            for _ in range(4):
                next(stream)
            victim = max(before, key=lambda worker: _engine_seconds(worker) - before[worker])
            start = time.perf_counter()
            victim.send_signal(number)
            list(stream)
            yield f"Worker {name}: another has finished its stream", time.perf_counter() - start, 15
            with suppress(psutil.NoSuchProcess):
                victim.resume()


def losing_triton(role: str, model: str) -> Row:
    with start_stack(TRITON, f"--model={model}") as stack, Client(stack.address) as client:
        next(stream := client.stream(**LONG))
        start = time.perf_counter()
        stack.processes[role].kill()
        with suppress(SteerlineError):
            list(stream)
        return f"Triton killed ({role} process): its stream ends", time.perf_counter() - start, 5


def _engine_seconds(worker: psutil.Process) -> float:
    return sum(worker.children()[0].cpu_times()[:2])


def _until_idle(stack: Stack, fault: Callable[[], object]) -> float:
    start = busy = time.perf_counter()
    fault()
    used = stack.cpu_seconds()["engine"]
    while time.perf_counter() < busy + 1:
        time.sleep(0.01)
        if (now := stack.cpu_seconds()["engine"]) > used:
            used, busy = now, time.perf_counter()
    return busy - start


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    model = parser.parse_args().model
    print(f"{machine('celery', 'redis')}; load average {os.getloadavg()[0]:.1f} at the start\n")
    with start_stack(CELERY, f"--model={model}") as started:
        found = [*stopping(started), *taking_over(started, model)]
    found += (losing_triton(role, model) for role in ("Triton", "engine"))
    rows = [(name, f"{took:.2f}", f"{most}: {verdict(took <= most)}") for name, took, most in found]
    print(table(["Fault", "Seconds", "Target"], rows))
