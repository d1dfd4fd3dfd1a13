"""Speed and memory as simulated events pile up: `python -m benchmarks.experiments.scale`.

One client sends batches to a real gateway, each after the last was acknowledged. Time spent making
a batch is left out. Every user comes once in a random order, and the rest of the impressions go to
users with log-normal weights. 5% are clicked.
"""

import argparse
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator

import numpy as np

from benchmarks.reporting import machine, table
from benchmarks.resident import MB
from benchmarks.serving import Server, start_server
from steerline import Client
from steerline.experiments import BATCH_EVENTS
from steerline.v1.events_pb2 import ReportEventsRequest, ReportEventsResponse

DAYS = 28
ARMS = ("a", "b")
SEGMENTS = ("head", "tail")


def batches(name: str, options: argparse.Namespace) -> Iterator[ReportEventsRequest]:
    random, clicked = np.random.default_rng(0), options.batch // 21
    count, shown = options.events // options.batch, options.batch - clicked
    weights = random.lognormal(0, 1, options.users)
    others = random.choice(options.users, count * shown - options.users, p=weights / weights.sum())
    visitors = random.permutation(np.append(np.arange(options.users), others))
    start = time.time() - DAYS * 86_400
    for number, users in enumerate(visitors.reshape(count, shown)):
        batch = ReportEventsRequest(experiment=name)
        when = {"seconds": int(start + DAYS * 86_400 * number / count)}
        # As in a UUID of version 7, an ordered id starts with its time.
        prefix = f"{number:08x}" * (options.ids == "ordered")
        ids = [prefix + str(uuid.uuid4())[len(prefix) :] for _ in range(options.batch)]
        for position, user in enumerate(users.tolist()):
            arm, segment = ARMS[user % 2], SEGMENTS[position % 2]
            fields = {"user_id": f"user-{user}", "arm": arm, "phase": 1, "segment": segment}
            batch.impressions.add(id=ids[position], time=when, **fields)
        for position in range(clicked):
            batch.clicks.add(id=ids[shown + position], impression_id=ids[position], time=when)
        yield batch


def milliseconds(call: Callable[[], object], repeats: int) -> list[float]:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append((time.perf_counter() - start) * 1000)
    return times


def measure(server: Server, client: Client, options: argparse.Namespace) -> Iterator[list[str]]:
    """A row for each fifth of the events."""
    name, experiments = f"simulated-{uuid.uuid4().hex[:8]}", client.experiments
    design = {"arms": [{"name": arm} for arm in ARMS], "segments": SEGMENTS}
    experiments.create(name, design, simulated=True)
    stored, step, waited = 0, options.events // 5, 0.0
    worked = sum(server.gateway.cpu_times()[:2])
    for batch in batches(name, options):
        start = time.perf_counter()
        stored += client.call("ReportEvents", batch, ReportEventsResponse).stored_count
        waited += time.perf_counter() - start
        if stored % step:
            continue
        worked = sum(server.gateway.cpu_times()[:2]) - worked
        sums = [arm.sums for arm in experiments.analyze(name).arms]
        assert sum(each.impressions + each.clicks for each in sums) == stored
        yield [
            f"{stored:,}",
            f"{sum(each.users for each in sums):,}",
            f"{step / waited:,.0f}",
            f"{step / worked:,.0f}",
            f"{max(milliseconds(lambda: experiments.analyze(name), 5)):.0f}",
            f"{np.median(milliseconds(lambda: experiments.assign(name, 'user'), 200)):.1f}",
            f"{server.gateway.memory_info().rss / MB:.0f}",
        ]
        waited, worked = 0.0, sum(server.gateway.cpu_times()[:2])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument("--users", type=int, default=1_000_000)
    parser.add_argument("--batch", type=int, default=BATCH_EVENTS)
    parser.add_argument("--ids", choices=["random", "ordered"], default="random")
    parser.add_argument("--database", help="By default, SQLite in a temporary folder.")
    options = parser.parse_args()
    if options.events % (5 * options.batch):
        parser.error("--events must be a multiple of five batches")
    header = ["Events", "Users", "Events a second", "A second of the gateway's CPU"]
    header += ["Analysis, ms (worst of 5)", "Assignment, ms (median)", "Memory, MB"]
    print(machine("sqlalchemy"), table(header, []), sep="\n\n", flush=True)
    with tempfile.TemporaryDirectory() as home:
        store = f"--database={options.database}" if options.database else f"--home={home}"
        with start_server("--only=evaluator", store) as server, Client(server.address) as client:
            for row in measure(server, client, options):
                print(table(header, [row]).splitlines()[-1], flush=True)


if __name__ == "__main__":
    main()
