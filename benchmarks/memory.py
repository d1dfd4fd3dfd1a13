"""Whether a server's memory is flat, and within its weights plus its cache budget plus 1 GB.

Short requests of every method look for leaks. They touch little of the cache, so long prompts
then fill it, at the default budget and at a small one. Memory is the resident size of the gateway
and the engine together, once the model has loaded. Weights count once, at the served precision.
"""

import asyncio
import json
import random
import re
from argparse import ArgumentParser
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import cycle
from typing import NamedTuple

from transformers import AutoTokenizer

from benchmarks import GPT2
from benchmarks.prompts import add_data_options, excerpt, read_passages
from benchmarks.reporting import machine, progress, table, verdict
from benchmarks.resident import MB, PeakMemory
from benchmarks.serving import Server, closed_loop, serve
from benchmarks.stock import load_stock
from steerline import AsyncClient
from steerline.v1.generation_pb2 import ModelInfo
from steerline_workers.config import CPU_CACHE_BYTES

ALLOWANCE = 1000 * MB
DEFAULT_BUDGET, SMALL_BUDGET = CPU_CACHE_BYTES, 256 << 20
ROUNDS, WARM_UP_ROUNDS = 10, 2
# Over the 8,000 requests after the warm-up, a leak of 4 kB in each would show.
MOST_GROWTH = 30 * MB
CLIENTS = 32
LONG_PROMPT_TOKENS = 900

SEARCHES = {
    "greedy": 8,
    "sample:top_p=0.9": 4,
    "sample:top_k=40,temperature=0.8": 4,
    "beam:beams=2": 2,
    "diverse_beam:beams=2": 1,
    "contrastive:k=3": 2,
}
CONTROLS = {
    "": 6,
    "ban:words={words}": 4,
    "require:words={word}": 2,
    "stop:strings={words}": 2,
    "repetition_penalty": 2,
    "no_repeat_ngram:size=2": 2,
    "template:name=tldr": 1,
    "pplm:iterations=1,words={words}": 1,
}


class Call(NamedTuple):
    prompt: str
    methods: list[str]
    max_tokens: int
    patience: float | None = None
    """Seconds after which the client cancels."""


class Traffic:
    def __init__(self, passages: Sequence[str]) -> None:
        self._passages = passages
        self._words = re.findall(r"\b[a-z]{2,7}\b", " ".join(passages))
        self._random = random.Random(0)

    def short(self) -> Call:
        draw = self._random
        start = draw.randrange(len(self._words))
        prompt = " ".join(self._words[start : start + draw.randint(1, 6)])
        specs = [draw.choices(list(mix), list(mix.values()))[0] for mix in (SEARCHES, CONTROLS)]
        if draw.random() < 0.1:
            return Call(prompt, self._methods(specs), 32, patience=draw.uniform(0, 0.5))
        # A required word must fit.
        max_tokens = 6 if specs[1].startswith("require") else draw.randint(1, 4)
        return Call(prompt, self._methods(specs), max_tokens)

    def long(self, count: int) -> list[Call]:
        tokenizer = AutoTokenizer.from_pretrained(GPT2)
        prompts = [excerpt(self._passages, i, LONG_PROMPT_TOKENS, tokenizer) for i in range(count)]
        mixes = zip(prompts, cycle(SEARCHES), cycle(CONTROLS))
        return [Call(prompt, self._methods(specs), 8) for prompt, *specs in mixes]

    def _methods(self, specs: Sequence[str]) -> list[str]:
        """Word lists hardly ever repeat, so a cache of them that has no bound would grow."""
        words = self._random.choices(self._words, k=self._random.randint(1, 20))
        lists = {"words": json.dumps([*words, "".join(words[:3])]), "word": json.dumps(words[:1])}
        return [spec.format(**lists) for spec in specs if spec]


async def send(client: AsyncClient, call: Call) -> bool:
    """Whether the request ran to its end."""
    with suppress(TimeoutError):
        async with asyncio.timeout(call.patience):
            options = {"methods": call.methods, "max_tokens": call.max_tokens, "seed": 0}
            async for _ in client.stream(call.prompt, **options):
                pass
        return True
    return False


async def model_info(client: AsyncClient) -> ModelInfo:
    return (await client.list_models())[0]


async def look_for_leaks(server: Server, traffic: Traffic, requests: int) -> tuple[str, bool]:
    rows, totals, cancelled, size = [], [], 0, requests // ROUNDS
    async with AsyncClient(server.address) as client:
        for done in range(size, ROUNDS * size + 1, size):
            calls = [traffic.short() for _ in range(size)]
            cancelled += (await closed_loop(partial(send, client), calls, CLIENTS)).count(False)
            gateway = server.gateway.memory_info().rss
            engine = sum(child.memory_info().rss for child in server.gateway.children())
            totals.append(gateway + engine)
            rows.append([done, cancelled, gateway // MB, engine // MB, totals[-1] // MB])
            progress(f"{done} requests: {totals[-1] // MB} MB")
    growth = totals[-1] - totals[WARM_UP_ROUNDS - 1]
    flat = growth <= MOST_GROWTH
    return (
        table(["Requests", "Cancelled", "Gateway MB", "Engine MB", "Total MB"], rows)
        + f"\n\nGrowth after the first {WARM_UP_ROUNDS * size} requests: {growth / MB:+.0f} MB; "
        f"flat is at most {MOST_GROWTH // MB} MB: {verdict(flat)}"
    ), flat


async def fill_cache(server: Server, traffic: Traffic) -> tuple[float, str]:
    """The largest share of the cache that was reserved, and the precision of the weights."""
    async with AsyncClient(server.address) as client:
        model, most = await model_info(client), 0
        # More than fit at once, and enough to use every control.
        calls = traffic.long(model.cache_tokens // LONG_PROMPT_TOKENS + len(CONTROLS))
        work = asyncio.create_task(closed_loop(partial(send, client), calls, len(calls)))
        while not (await asyncio.wait([work], timeout=0.5))[0]:
            most = max(most, (await model_info(client)).load.reserved_cache_tokens)
        await work
    return most / model.cache_tokens, model.precision


async def main() -> bool:
    parser = ArgumentParser(prog="python -m benchmarks.memory", description=__doc__)
    add_data_options(parser)
    parser.add_argument("--requests", type=int, default=10_000, help="short requests (10000)")
    options = parser.parse_args()
    if options.requests < ROUNDS:
        parser.error(f"--requests must be at least {ROUNDS}")
    traffic, parameters = Traffic(read_passages(options)), load_stock(GPT2).num_parameters()

    print(f"{GPT2} on {machine()}\n")
    rows, checks = [], []
    for budget in (DEFAULT_BUDGET, SMALL_BUDGET):
        with (
            serve(GPT2, "--device", "cpu", "--cache-size", str(budget)) as server,
            PeakMemory(server.gateway) as peak,
        ):
            if budget == DEFAULT_BUDGET:
                report, flat = await look_for_leaks(server, traffic, options.requests)
                print(report, end="\n\n", flush=True)
                checks.append(flat)
            progress(f"filling a cache of {budget // MB} MB")
            filled, precision = await fill_cache(server, traffic)
        weights = parameters * {"float16": 2, "float32": 4}[precision]
        limit = weights + budget + ALLOWANCE
        checks.append(peak.bytes <= limit)
        sizes = [size // MB for size in (weights, limit, peak.bytes)]
        rows.append([budget // MB, f"{filled:.0%}", *sizes, verdict(checks[-1])])
    print(table(["Cache MB", "Filled", "Weights MB", "Limit MB", "Peak MB", "Result"], rows))
    return all(checks)


if __name__ == "__main__":
    raise SystemExit(not asyncio.run(main()))
