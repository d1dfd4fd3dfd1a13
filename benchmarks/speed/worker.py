"""Measures one system: tasks come as JSON on standard input, and a line goes out for each."""

import json
import sys
import time
from contextlib import closing
from dataclasses import asdict
from pkgutil import resolve_name
from statistics import median
from typing import Any

from benchmarks.resident import PeakMemory, gpu_bytes
from benchmarks.speed.systems.base import System
from benchmarks.speed.tasks import UNSTREAMED, Measurement, Task, method_of


class Meter:
    def __init__(self, name: str, arguments: dict[str, Any]) -> None:
        self._launched, self._start_seconds = time.monotonic(), 0.0
        self._on_gpu = arguments["device"] != "cpu"
        self.system: System = resolve_name(name)(**arguments)

    def measure(self, task: Task, setup: str) -> Measurement:
        self.system.warm_up(task)
        self._start_seconds = self._start_seconds or time.monotonic() - self._launched
        with PeakMemory(self.system.process) as peak:
            seconds, replies = self.system.run(task)
        if sorted((r.job, r.tokens) for r in replies) != sorted((j, j.tokens) for j in task.jobs):
            counts = [(reply.job.tokens, reply.tokens) for reply in replies]
            raise SystemExit(f"{task.method} requests' (wanted, got) tokens: {counts}")
        streamed = (r for r in replies if method_of(task.method, r.job) not in UNSTREAMED)
        waits = [reply.first_token_seconds for reply in streamed]
        tokens = sum(reply.tokens for reply in replies)
        memory = gpu_bytes() if self._on_gpu else peak.bytes
        wait = median(waits) if waits else None
        return Measurement(len(replies), tokens, seconds, wait, memory, setup, self._start_seconds)


def main() -> None:
    arguments, tasks = json.load(sys.stdin)
    meter = Meter(sys.argv[1], arguments)
    with closing(meter.system) as system:
        for task in map(Task.from_json, tasks):
            tries = [meter.measure(task, setup) for setup in system.setups(task)]
            print(json.dumps(asdict(max(tries, key=lambda one: one.speed))), flush=True)


if __name__ == "__main__":
    main()
