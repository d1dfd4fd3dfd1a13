"""Measures one system: tasks come as JSON on standard input, and a line goes out for each."""

import json
import sys
from contextlib import closing
from dataclasses import asdict
from pkgutil import resolve_name
from statistics import median

from benchmarks.resident import PeakMemory
from benchmarks.speed.systems.base import System
from benchmarks.speed.tasks import Job, Measurement, Task


def measure(system: System, task: Task, setup: str) -> Measurement:
    system.run(_warm_up(task))
    with PeakMemory(system.process) as peak:
        seconds, replies = system.run(task)
    if sorted((r.job, r.tokens) for r in replies) != sorted((j, j.tokens) for j in task.jobs):
        counts = [(reply.job.tokens, reply.tokens) for reply in replies]
        raise SystemExit(f"{len(task.jobs)} {task.method} requests; (wanted, got) tokens: {counts}")
    waits = [reply.first_token_seconds for reply in replies]
    wait = None if task.method == "beam" else median(waits)
    tokens = sum(reply.tokens for reply in replies)
    return Measurement(len(replies), tokens, seconds, wait, peak.bytes, setup)


def _warm_up(task: Task) -> Task:
    jobs = [Job(job.prompt[:100], 4, job.seed) for job in task.jobs[: task.clients]]
    return task._replace(jobs=jobs, beside=task.beside and _warm_up(task.beside))


def main() -> None:
    arguments, tasks = json.load(sys.stdin)
    with closing(resolve_name(sys.argv[1])(**arguments)) as system:
        for task in map(Task.from_json, tasks):
            tries = [measure(system, task, setup) for setup in system.setups(task)]
            print(json.dumps(asdict(max(tries, key=lambda one: one.speed))), flush=True)


if __name__ == "__main__":
    main()
