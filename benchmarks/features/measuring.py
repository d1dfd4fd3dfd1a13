"""Runs one trial through one interface, and measures it."""

import json
import shlex
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import NamedTuple

import psutil

from benchmarks.features.trial import Trial
from benchmarks.resident import MB, PeakMemory, descendants_cpu_seconds
from benchmarks.serving import STEERLINE, environment


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    """Of all the programs that take part. A busy machine hardly changes it."""
    client_mb: float
    """The peak of the caller, the command or the dashboard, with the processes that it started."""
    server_mb: float

    def __str__(self) -> str:
        return "{:.3f} s, {:.2f} s of CPU, {:.0f} MB, {:.0f} MB in the server".format(*self)


def measure(
    work: Callable[[], object], client: psutil.Process, server: psutil.Process | None
) -> Cost:
    with ExitStack() as stack:
        peaks = [each and stack.enter_context(PeakMemory(each)) for each in (client, server)]
        used, start = descendants_cpu_seconds(), time.perf_counter()
        work()
        seconds, used = time.perf_counter() - start, descendants_cpu_seconds() - used
    return Cost(seconds, used, *(peak.bytes / MB if peak else 0 for peak in peaks))


def of_caller(
    name: str, interface: str, trial: Trial, server: psutil.Process, **variables: str
) -> Cost:
    task = json.dumps([name, interface, variables["STEERLINE_ADDRESS"], trial])
    with _start([sys.executable, "-m", "benchmarks.features.caller", task], variables) as caller:

        def work() -> None:
            print(file=caller.stdin, flush=True)
            if caller.stdout.readline() != "done\n":
                raise SystemExit(f"{name} failed through {interface}")

        caller.stdout.readline()
        cost = measure(work, caller, server)
        caller.communicate("\n")
    return cost


def of_command(line: str, server: psutil.Process | None, **variables: str) -> Cost:
    # A shell holds the command back until the clock runs, and then becomes it.
    shell = ["sh", "-c", f"read _; exec {shlex.quote(str(STEERLINE))} {line} >/dev/null"]
    with _start(shell, variables) as command:
        cost = measure(lambda: command.communicate("\n"), command, server)
    if command.returncode:
        raise SystemExit(f"`steerline {line}` failed")
    return cost


def _start(command: list[str], variables: dict[str, str]) -> psutil.Popen:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return psutil.Popen(command, env=environment() | variables, text=True, **pipes)
