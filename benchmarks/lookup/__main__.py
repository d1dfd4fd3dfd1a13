"""Lookups at a steady rate, alone and beside a backfill: `python -m benchmarks.lookup`.

A real gateway has default settings, an API key and a log line for each call. Each call names an
experiment, a user and an item drawn evenly from the catalogue. Calls leave on a fixed schedule,
whether or not earlier ones are answered, and a latency runs from when its call was due. The client
shares the machine. The backfill is the generator that ships, on the same items.

The store is filled once, and kept in --home.
"""

import argparse
import asyncio
import gc
import os
import random
import subprocess
import time
import uuid
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from benchmarks.features.tables import item_id, items
from benchmarks.lookup.stock import store_queries
from benchmarks.reporting import machine, progress, table, verdict
from benchmarks.resident import MB
from benchmarks.serving import Server, start_server
from steerline import AsyncClient, Client, Credentials, SteerlineError
from steerline.v1.jobs_pb2 import JOB_STATE_FAILED
from steerline.v1.query_service_pb2 import SuggestQueriesRequest, SuggestQueriesResponse
from steerline_server.controllers.registry import shipped

NAME = "made-up"
MOST_MILLISECONDS, MOST_BYTES = 10, 10**9


async def latencies(address: str, key: str, options: argparse.Namespace, seconds: float) -> list:
    """Of the calls that were answered, in milliseconds."""
    dice, found = random.Random(), list[float]()
    requests = [
        SuggestQueriesRequest(
            experiment=NAME, user_id=f"user-{at}", item_id=item_id(dice.randrange(options.items))
        )
        for at in range(int(options.rate * seconds))
    ]

    async def ask(request: SuggestQueriesRequest, due: float) -> None:
        with suppress(SteerlineError):
            reply = await client.call("SuggestQueries", request, SuggestQueriesResponse)
            assert reply.queries and not reply.fallback
            found.append((time.perf_counter() - due) * 1000)

    # The client's own pauses would count as the gateway's.
    gc.disable()
    async with AsyncClient(address, Credentials(key)) as client, asyncio.TaskGroup() as group:
        await client.list_methods()
        start = time.perf_counter()
        for at, request in enumerate(requests):
            due = start + at / options.rate
            await asyncio.sleep(due - time.perf_counter())
            group.create_task(ask(request, due))
    gc.enable()
    return found


def measure(label: str, server: Server, key: str, options: argparse.Namespace) -> list[str]:
    worked = sum(server.gateway.cpu_times()[:2])
    found = asyncio.run(latencies(server.address, key, options, options.seconds))
    worked = sum(server.gateway.cpu_times()[:2]) - worked
    median, p99, p999 = np.percentile(found, [50, 99, 99.9])
    memory = server.gateway.memory_info().rss
    failed = int(options.rate * options.seconds) - len(found)
    met = verdict(p99 < MOST_MILLISECONDS and memory < MOST_BYTES and not failed)
    times = (f"{each:.1f}" for each in (median, p99, p999))
    cost = f"{worked / len(found) * 1000:.2f}"
    return [label, *times, str(failed), cost, f"{memory / MB:.0f}", met]


def stock(client: Client, database: str, count: int) -> None:
    start = time.perf_counter()
    client.queries.import_items(NAME, items(random.Random(0), count))
    print(f"Imported {count:,} items at {count / (time.perf_counter() - start):,.0f} a second.")
    store_queries(database, client.queries.create_variant("stored", catalogue=NAME).number)
    arms = [{"name": name, "variant": "stored"} for name in "abcd"]
    client.experiments.create(NAME, {"arms": arms, "segments": ["head", "tail"]}, simulated=True)


def backfilled(client: Client, job: str) -> int:
    if (state := client.evaluator.get_job(job)).state == JOB_STATE_FAILED:
        raise SystemExit(state.error)
    return state.steps[0].done_count


def admin_key(address: str, file: Path) -> Credentials:
    if not file.exists():
        with Client(address) as keyless:
            file.write_text(keyless.access.create_key("admin", "admin").secret)
    return Credentials(file.read_text())


def run(options: argparse.Namespace, server: Server, database: str) -> None:
    with Client(server.address, admin_key(server.address, options.home / "key")) as client:
        if not list(client.experiments.list()):
            stock(client, database, options.items)
        options.items = client.queries.get(NAME).item_count
        key = client.access.create_key("shop", "caller").secret
        asyncio.run(latencies(server.address, key, options, 1))
        rows = [measure("Alone", server, key, options)]
        variant = f"backfilled-{uuid.uuid4().hex}"
        client.queries.create_variant(variant, catalogue=NAME, arm=options.arm)
        job = client.queries.precompute(NAME, [variant]).name
        try:
            progress("Waiting for the backfill's first items")
            while not (before := backfilled(client, job)):
                time.sleep(0.2)
            start = time.perf_counter()
            rows.append(measure("Beside a backfill", server, key, options))
            pace = (backfilled(client, job) - before) / (time.perf_counter() - start)
        finally:
            # The next run's gateway would go on with it.
            client.evaluator.cancel_job(job)
    header = ["", "Median, ms", "p99", "p99.9", "Failed", "CPU a call, ms", "Memory, MB", ""]
    print(f"\n{options.items:,} items, {options.rate:,.0f} calls a second\n{table(header, rows)}\n")
    others = ", ".join(
        f"{_name(p)} {p.memory_info().rss / MB:.0f}" for p in server.gateway.children()
    )
    print(f"The backfill made {pace:.1f} items a second meanwhile. Its processes, in MB: {others}.")
    print(f"Load average {os.getloadavg()[0]:.1f}. {machine()}")


def _name(child: psutil.Process) -> str:
    return "engine" if "engine" in " ".join(child.cmdline()[:4]) else "scorer"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=1_000_000)
    parser.add_argument("--rate", type=float, default=1000, help="Calls a second.")
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--arm", default="generated", help="The backfill's, or extractive.")
    parser.add_argument("--home", type=Path, default=Path(".bench/lookup"))
    parser.add_argument("--database", help="PostgreSQL, with a --home of its own. Or else SQLite.")
    options = parser.parse_args()
    options.home.mkdir(parents=True, exist_ok=True)
    database = options.database or f"sqlite:///{options.home}/steerline.db"
    model = shipped()["query-writer"].card.base.name
    arguments = "--home", str(options.home), "--database", database, "--model", model
    with start_server(*arguments, stderr=subprocess.DEVNULL) as server:
        run(options, server, database)


if __name__ == "__main__":
    main()
