"""What keeping prompts gains when requests begin alike, and what it costs when they do not."""

import asyncio
import time
from argparse import ArgumentParser
from collections.abc import Sequence
from statistics import median

from transformers import AutoTokenizer

from benchmarks import GPT2
from benchmarks.prompts import add_data_options, excerpt, read_passages
from benchmarks.reporting import machine, table
from benchmarks.serving import closed_loop, serve
from steerline import AsyncClient
from steerline.v1.generation_pb2 import GenerateResponse
from steerline_workers.config import EngineConfig

CLIENTS, REQUESTS, OWN_TOKENS, NEW_TOKENS = 8, 40, 48, 32
SHARED_TOKENS = (0, 128, 512)


async def figures(client: AsyncClient, prompts: Sequence[str]) -> list[str]:
    async def write(prompt: str) -> GenerateResponse:
        return await client.generate(prompt, min_tokens=NEW_TOKENS, max_tokens=NEW_TOKENS)

    await write(prompts[0])
    start = time.perf_counter()
    replies = await closed_loop(write, prompts[1:], CLIENTS)
    speed = len(replies) * NEW_TOKENS / (time.perf_counter() - start)
    wait = median(reply.first_token_time.ToMilliseconds() for reply in replies)
    return [f"{speed:.0f}", f"{wait:.0f}"]


async def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks.reuse", description=__doc__)
    add_data_options(parser)
    passages, tokenizer = read_passages(parser.parse_args()), AutoTokenizer.from_pretrained(GPT2)
    owns = [f"{n}. {excerpt(passages, n, OWN_TOKENS, tokenizer)}" for n in range(1 + REQUESTS)]
    rows = [[str(count)] for count in SHARED_TOKENS]
    for share in (0, EngineConfig().reuse_share):
        with serve(GPT2, f"--reuse-share={share}") as server:
            async with AsyncClient(server.address) as client:
                for row, count in zip(rows, SHARED_TOKENS, strict=True):
                    shared = excerpt(passages, count, count, tokenizer) if count else ""
                    row += await figures(client, [f"{shared}\n{own}" for own in owns])
    header = ["Shared tokens", "Tokens/s", "First token ms", "With reuse", "First token ms"]
    print(machine(), table(header, rows), sep="\n\n")


if __name__ == "__main__":
    asyncio.run(main())
