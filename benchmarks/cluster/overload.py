"""Offers three times a server's capacity for a minute, whatever it answers.

    python -m benchmarks.cluster.overload [--host Celery] [--deadline 5]

Only answers that come within the deadline count. `--deadline 0` sends none.
"""

import asyncio
import os
import random
import time
from argparse import ArgumentParser, Namespace
from collections import defaultdict

import numpy as np

from benchmarks.cluster.stacks import CELERY, HOSTS, Stack, start_stack
from benchmarks.reporting import machine, progress, table, verdict
from benchmarks.resident import MB
from benchmarks.serving import closed_loop
from steerline import AsyncClient, SteerlineError
from steerline_workers.config import DEFAULT_MODEL

TOKENS = 24
REQUEST = {"prompt": "The issue focused on", "min_tokens": TOKENS, "max_tokens": TOKENS}
TARGET = 0.9


async def peak_rate(client: AsyncClient) -> float:
    """Requests a second, at the best of several numbers of patient clients."""
    rates = []
    for clients in (16, 32, 64):
        start = time.perf_counter()
        await closed_loop(lambda _: client.generate(**REQUEST), range(128), clients)
        rates.append(128 / (time.perf_counter() - start))
    return max(rates)


async def overload(stack: Stack, options: Namespace) -> str:
    outcomes: defaultdict[str, list[float]] = defaultdict(list)
    ends, memory, draw = [], {}, random.Random(0)

    async def send() -> None:
        sent, code = time.perf_counter(), "OK"
        try:
            await client.generate(**REQUEST, timeout=options.deadline or None)
            ends.append(time.perf_counter())
        except SteerlineError as error:
            code = error.code.name
        outcomes[code].append(time.perf_counter() - sent)

    async with AsyncClient(stack.address) as client, asyncio.TaskGroup() as group:
        peak = await peak_rate(client)
        progress(f"Offering {3 * peak:.0f} requests a second")
        start = due = time.perf_counter()
        while (due := due + draw.expovariate(3 * peak)) < start + options.seconds:
            await asyncio.sleep(due - time.perf_counter())
            group.create_task(send())
            if (quarter := int(4 * (due - start) / options.seconds)) not in memory:
                memory[quarter] = stack.resident_bytes()
        memory[4] = stack.resident_bytes()
    rate = len(ends) / (max(ends, default=due) - start)
    rows = [
        [code, len(times), *(f"{ms:.1f}" for ms in 1000 * np.percentile(times, [50, 99]))]
        for code, times in outcomes.items()
    ]
    return (
        f"{table(['Answer', 'Requests', 'Median ms', '99th percentile'], rows)}\n\n"
        f"{rate * TOKENS:.0f} tokens a second in time, {rate / peak:.0%} of the peak of "
        f"{peak * TOKENS:.0f} ({TARGET:.0%}: {verdict(rate >= TARGET * peak)}). Resident MB of all "
        f"processes at each quarter: {', '.join(f'{each / MB:.0f}' for each in memory.values())}."
    )


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--host", choices=HOSTS, default=CELERY)
    parser.add_argument("--deadline", type=float, default=5, help="in seconds")
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--threads", type=int, help="for the engine")
    arguments = parser.parse_args()
    engine = [f"--model={arguments.model}"]
    engine += [f"--threads={arguments.threads}"] if arguments.threads else []
    print(f"{machine('celery', 'redis')}; load average {os.getloadavg()[0]:.1f} at the start\n")
    with start_stack(arguments.host, *engine) as started:
        print(asyncio.run(overload(started, arguments)))
