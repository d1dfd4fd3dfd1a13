"""Tokens a second and time to the first token on each host, and requests a second on a free model.

    python -m benchmarks.cluster [--model M] [--rounds N] [--hosts embedded Celery Triton]

All the stacks run at once and take turns, so that a change in the machine's speed hits each alike.
"""

import asyncio
import os
import statistics
import time
from argparse import ArgumentParser, Namespace
from collections import defaultdict
from contextlib import AsyncExitStack, ExitStack
from tempfile import TemporaryDirectory

import transformers

from benchmarks.cluster.stacks import CELERY, EMBEDDED, HOSTS, TRITON, Stack, start_stack
from benchmarks.prompts import add_data_options, read_passages
from benchmarks.reporting import machine, progress, table, verdict
from benchmarks.serving import closed_loop
from benchmarks.speed.rows import Load
from benchmarks.speed.systems.through_grpc import stream_all
from benchmarks.speed.tasks import Job, Task
from benchmarks.speed.workload import Workload
from steerline import AsyncClient
from steerline_workers.config import DEFAULT_MODEL

CROWD = Load("top-p", clients=16, requests=48)
# The least share of the embedded host's speed, and the most milliseconds added to its first token.
TARGETS = {CELERY: (0.9, 5), TRITON: (0.85, 10)}
FREE_CLIENTS, FREE_REQUESTS, FREE_TARGET = 32, 3000, 300


async def compare(stacks: dict[str, Stack], crowd: Task, rounds: int) -> str:
    speeds, waits = defaultdict(list), defaultdict(list)
    async with AsyncExitStack() as stack:
        clients = {
            host: await stack.enter_async_context(AsyncClient(each.address))
            for host, each in stacks.items()
        }
        for client in clients.values():
            await stream_all(client, crowd, [job._replace(tokens=4) for job in crowd.jobs[:16]])
        for number in range(rounds):
            for host, client in clients.items():
                progress(f"Round {number + 1}: {host}")
                start = time.perf_counter()
                replies = await stream_all(client, crowd, crowd.jobs)
                speeds[host].append(sum(r.tokens for r in replies) / (time.perf_counter() - start))
        for seed in range(200):
            for host, client in clients.items():
                (reply,) = await stream_all(client, crowd, [Job("The issue focused on", 2, seed)])
                waits[host].append(1000 * reply.first_token_seconds)
    rows = []
    for host in stacks:
        speed, wait = statistics.median(speeds[host]), statistics.median(waits[host])
        share = speed / statistics.median(speeds[EMBEDDED])
        added = wait - statistics.median(waits[EMBEDDED])
        cells = ["", ""]
        if target := TARGETS.get(host):
            cells[0] = f"{share:.0%} ({target[0]:.0%}: {verdict(share >= target[0])})"
            cells[1] = f"{added:.1f} ({target[1]}: {verdict(added <= target[1])})"
        spread = f"{speed:.0f} ({min(speeds[host]):.0f} to {max(speeds[host]):.0f})"
        rows.append([host, spread, cells[0], f"{wait:.1f}", cells[1]])
    header = "Host", f"Tokens a second, {crowd.clients} clients", "Share (target)"
    return table([*header, "First token alone, ms", "Added (target)"], rows)


async def free_row(host: str, stack: Stack) -> list[object]:
    async with AsyncClient(stack.address) as client:

        async def send(_: int) -> None:
            await client.generate("Hi", methods=["greedy"], max_tokens=1)

        await closed_loop(send, range(200), FREE_CLIENTS)
        before, start = stack.cpu_seconds(), time.perf_counter()
        await closed_loop(send, range(FREE_REQUESTS), FREE_CLIENTS)
        rate, after = FREE_REQUESTS / (time.perf_counter() - start), stack.cpu_seconds()
    costs = (f"{role} {1000 * (after[role] - before[role]) / FREE_REQUESTS:.2f}" for role in after)
    target = f" ({FREE_TARGET}: {verdict(rate >= FREE_TARGET)})" if host in TARGETS else ""
    return [host, f"{rate:.0f}{target}", ", ".join(costs)]


def save_free_model(folder: str, tokenizer_of: str) -> None:
    """One layer, eight wide, with random weights."""
    transformers.logging.disable_progress_bar()
    tokenizer = transformers.AutoTokenizer.from_pretrained(tokenizer_of)
    config = transformers.GPT2Config(vocab_size=len(tokenizer), n_embd=8, n_layer=1, n_head=1)
    transformers.GPT2LMHeadModel(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)


async def main(options: Namespace) -> None:
    hosts, load = dict.fromkeys([EMBEDDED, *options.hosts]), os.getloadavg()[0]
    threads = [f"--threads={options.threads}"] if options.threads else []
    print(f"{machine('celery', 'redis')}; load average {load:.1f} at the start\n")
    if options.rounds:
        crowd = Workload(options.model, read_passages(options), 1).task(CROWD)
        with ExitStack() as stack:
            engine = f"--model={options.model}", *threads
            stacks = {host: stack.enter_context(start_stack(host, *engine)) for host in hosts}
            print(f"{options.model}\n\n{await compare(stacks, crowd, options.rounds)}\n")
    rows = []
    with TemporaryDirectory() as folder:
        save_free_model(folder, options.model)
        for host in hosts:
            progress(f"The free model: {host}")
            with start_stack(host, f"--model={folder}", "--threads=1") as free:
                rows.append(await free_row(host, free))
    print(table(["Host", "Requests a second, free model", "Processor ms for each"], rows))


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--hosts", nargs="+", choices=HOSTS, default=HOSTS)
    parser.add_argument("--rounds", type=int, default=3, help="0 measures the free model alone")
    parser.add_argument("--threads", type=int, help="for each engine")
    add_data_options(parser)
    asyncio.run(main(parser.parse_args()))
