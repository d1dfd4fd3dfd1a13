"""Time and memory of the model-free metrics: python -m benchmarks.metrics.scale DATA

Each size runs in a new process, which keeps every metric's statistics in memory to the end.
"""

import argparse
import random
import resource
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from multiprocessing import get_context
from pathlib import Path

from benchmarks.metrics.data import decoding_outputs
from benchmarks.metrics.scoring import CHUNK, CONFIG, parse
from steerline_evaluators.items import Item, Record
from steerline_evaluators.measuring import measure
from steerline_evaluators.scorers.pool import Scorers
from steerline_evaluators.summaries import summarize

METRICS = (
    "bleu",
    "chrf",
    "rouge",
    "distinct",
    "repetition",
    "self_bleu",
    "length",
    "coverage",
    "cost",
)


def items(data: Path) -> Iterator[Item]:
    """Real texts of about 115 words with a fifth of their words replaced, so that no two match."""
    rng = random.Random(0)
    outputs = decoding_outputs(data)
    words = [word for output in outputs[::10] for word in output.references[0].split()]

    def varied(text: str) -> str:
        return " ".join(rng.choice(words) if rng.random() < 0.2 else word for word in text.split())

    while True:
        output = rng.choice(outputs)
        yield Item(
            text=varied(output.text),
            references=(varied(output.references[0]),),
            required_words=tuple(rng.sample(words, 3)),
            latency=rng.random(),
            tokens=128,
        )


def run(data: Path, size: int) -> tuple[float, float, float]:
    """CPU seconds to measure and to summarize, and the process's peak in megabytes."""
    metrics, scorers = list(map(parse, METRICS)), Scorers(CONFIG)
    stored = {metric.name: [] for metric in metrics}
    waiting, measuring = islice(items(data), size), 0.0
    while chunk := list(islice(waiting, CHUNK)):
        start = time.process_time()
        for metric in metrics:
            stored[metric.name] += measure(metric, chunk, scorers)
        measuring += time.process_time() - start
    start = time.process_time()
    for metric in metrics:
        summaries = summarize(metric, map(Record, range(size), stored[metric.name]))
        assert all(summary.low is not None for summary in summaries)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    return measuring, time.process_time() - start, peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sizes", type=int, nargs="+", default=[10_000, 30_000, 100_000])
    arguments = parser.parse_args()
    found = []
    for size in arguments.sizes:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            measuring, summarizing, peak = pool.submit(run, arguments.data, size).result()
        each = 1000 * (measuring + summarizing) / size
        found.append(
            [f"{size:,}", f"{measuring:.1f}", f"{summarizing:.1f}", f"{each:.2f}", f"{peak:.0f}"]
        )

    # Last, as it imports torch, whose memory would count against the children.
    from benchmarks.reporting import table

    print(table(["Outputs", "Measuring, s", "Intervals, s", "ms an output", "Peak, MB"], found))


if __name__ == "__main__":
    main()
