"""What one streamed request costs each program of `make cluster`, and so which runs out first.

python -m benchmarks.capacity [--model M] [--requests N]
"""

import asyncio
import os
from argparse import ArgumentParser, Namespace

import psutil

from benchmarks.cluster.stacks import start_whole_cluster
from benchmarks.prompts import add_data_options, read_passages
from benchmarks.reporting import machine, progress, table
from benchmarks.resident import MB
from benchmarks.serving import closed_loop
from steerline import AsyncClient, Credentials
from steerline_workers.config import DEFAULT_MODEL

CLIENTS, PROMPT_WORDS, TOKENS = 16, 24, 48
Roles = dict[str, list[psutil.Process]]


def roles_in(cluster: psutil.Process) -> Roles:
    redis, postgres, launcher, worker, gateway = sorted(
        cluster.children(), key=psutil.Process.create_time
    )
    triton, stub = launcher.children(recursive=True)
    return {
        "Engine": [stub],
        "Gateway": [gateway],
        "Worker": [worker],
        "Triton": [triton, launcher],
        "Redis": [redis],
        "PostgreSQL": [postgres, *postgres.children()],
    }


def processor_seconds(roles: Roles) -> dict[str, float]:
    # With `children_*`, those of connections that have closed.
    return {role: sum(sum(p.cpu_times()[:4]) for p in each) for role, each in roles.items()}


async def costs(
    client: AsyncClient, cluster: psutil.Process, prompts: list[str], *, idempotent: bool
) -> dict[str, float]:
    """Milliseconds of processor time for each request."""

    async def send(number: int) -> None:
        options = {"min_tokens": TOKENS, "max_tokens": TOKENS, "methods": ["sample:top_p=0.9"]}
        key = str(number) if idempotent else None
        async for _ in client.stream(prompts[number], idempotency_key=key, **options):
            pass

    before = processor_seconds(roles_in(cluster))
    await closed_loop(send, range(len(prompts)), CLIENTS)
    after = processor_seconds(roles_in(cluster))
    return {role: 1000 * (after[role] - before[role]) / len(prompts) for role in after}


async def main(options: Namespace) -> None:
    passages = read_passages(options)
    prompts = [
        " ".join(passages[number % len(passages)].split()[:PROMPT_WORDS])
        for number in range(options.requests)
    ]
    print(f"{machine('celery')}; load average {os.getloadavg()[0]:.1f} at the start\n")
    with start_whole_cluster(f"--model={options.model}", "--threads=1") as (address, cluster):
        async with AsyncClient(address) as keyless:
            secret = (await keyless.access.create_key("benchmark", "admin")).secret
        async with AsyncClient(address, Credentials(secret)) as client:
            await costs(client, cluster, prompts[:CLIENTS], idempotent=False)
            progress("With an API key")
            plain = await costs(client, cluster, prompts, idempotent=False)
            progress("With limits and idempotency keys too")
            await client.access.limit_key(secret, calls_per_minute=10**6, concurrent_calls=1000)
            guarded = await costs(client, cluster, prompts, idempotent=True)
        memory = {
            role: sum(process.memory_full_info().pss for process in each) / MB
            for role, each in roles_in(cluster).items()
        }
    header = "Program", "Processor ms a request", "With limits and an idempotency key", "Memory, MB"
    rows = [[r, f"{plain[r]:.1f}", f"{guarded[r]:.1f}", f"{memory[r]:.0f}"] for r in plain]
    print(table(header, rows))


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--requests", type=int, default=96)
    add_data_options(parser)
    asyncio.run(main(parser.parse_args()))
