"""What PPLM's default settings do to a text, beside the same sampling without it.

A text counts as on topic if it holds a word of the topic's bag. That shows the pull of the
steering, and says nothing of whether the text makes sense.
"""

import asyncio
import re
from argparse import ArgumentParser
from collections.abc import Sequence
from functools import partial
from statistics import mean

from benchmarks import GPT2, SMOLLM2
from benchmarks.prompts import add_data_options, read_passages
from benchmarks.reporting import machine, table
from benchmarks.serving import closed_loop, serve
from steerline import AsyncClient
from steerline.v1.generation_pb2 import Output
from steerline_workers.methods.pplm import TOPICS

ENGLISH_TOPICS = [topic for topic in TOPICS if not topic.endswith("_zh")]
PROMPT_WORDS, NEW_TOKENS, CLIENTS = 8, 40, 32
METHODS = ["sample:top_k=10", "pplm:topic={topic}"]


async def write(client: AsyncClient, spec: str, job: tuple[int, str, str]) -> tuple[str, Output]:
    seed, prompt, topic = job
    methods = [spec.format(topic=topic)]
    lengths = {"min_tokens": NEW_TOKENS, "max_tokens": NEW_TOKENS}
    return topic, (await client.generate(prompt, methods=methods, seed=seed, **lengths)).outputs[0]


def figures(texts: Sequence[tuple[str, Output]]) -> list[str]:
    counts, distinct = [], []
    for topic, output in texts:
        bag = {word.lower() for word in TOPICS[topic]}
        counts.append(sum(word in bag for word in re.findall(r"\w+", output.text.lower())))
        pairs = list(zip(output.token_ids, output.token_ids[1:], strict=False))
        distinct.append(len(set(pairs)) / len(pairs))
    log_prob = mean(output.score for _, output in texts)
    share = mean(count > 0 for count in counts)
    return [f"{share:.0%}", f"{mean(counts):.1f}", f"{log_prob:.2f}", f"{mean(distinct):.2f}"]


async def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks.steering", description=__doc__)
    add_data_options(parser)
    parser.add_argument("--model", action="append", help="repeats; unset, GPT-2 and SmolLM2")
    parser.add_argument("--texts", type=int, default=105, help="for each model and method (105)")
    options = parser.parse_args()
    prompts = [" ".join(passage.split()[:PROMPT_WORDS]) for passage in read_passages(options)]
    jobs = [
        (seed, prompts[seed // len(ENGLISH_TOPICS) % len(prompts)], topic)
        for seed, topic in zip(range(options.texts), ENGLISH_TOPICS * options.texts, strict=False)
    ]
    rows = []
    for model in options.model or (GPT2, SMOLLM2):
        with serve(model) as server:
            async with AsyncClient(server.address) as client:
                for spec in METHODS:
                    texts = await closed_loop(partial(write, client, spec), jobs, CLIENTS)
                    rows.append([model, spec.partition(":")[0], *figures(texts)])
    header = ["Model", "Method", "On topic", "Bag words", "Log-probability a token", "Distinct-2"]
    print(machine(), table(header, rows), sep="\n\n")


if __name__ == "__main__":
    asyncio.run(main())
