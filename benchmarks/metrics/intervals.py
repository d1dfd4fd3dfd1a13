"""How often the 95% intervals hold the true value: python -m benchmarks.metrics.intervals DATA"""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.metrics.data import by_system, decoding_outputs, summeval
from benchmarks.metrics.scoring import parse, records
from benchmarks.metrics.simulation import (
    Population,
    coverage,
    random_features,
    random_records,
    random_toxicities,
)
from benchmarks.reporting import progress, table
from steerline_evaluators.items import Record
from steerline_evaluators.metrics.base import Metric, SummedMetric
from steerline_evaluators.stats.jackknife import Sample
from steerline_evaluators.summaries import compare, summarize

SIZES, BOOTSTRAP_SIZES = (30, 100, 400), (30,)
TWO_SYSTEMS = ("M11", "M13")
Draw = Callable[[int], list[Record]]
rng = np.random.default_rng(0)


def percent(share: float) -> str:
    return f"{share:.1%}" if 0.93 <= share <= 0.97 else f"**{share:.1%}**"


def percentile_bootstrap(metric: SummedMetric, drawn: list[Record]) -> np.ndarray:
    """The usual alternative, as low and high by score."""
    prompts = np.array([record.prompt for record in drawn])
    sums = metric.prompt_sums(Sample([record.measurement.data for record in drawn], prompts))
    weights = rng.multinomial(len(sums), np.full(len(sums), 1 / len(sums)), 1000).astype(float)
    values = metric.values((weights @ sums).T, weights @ np.bincount(prompts))
    return np.quantile(values, [0.025, 0.975], axis=1).T


def lines(name: str, metric: Metric, draw: Draw, trials: int, sizes=SIZES, whole=None) -> Iterator:
    """A line for each score. The truth is the value of `whole`, or else the mean of the trials."""
    progress(f"{name}: {metric.name}")
    truths = [each.value for each in summarize(metric, whole)] if whole else None
    cells = [[name, score.name] for score in metric.scores]
    for size in SIZES:
        ours, theirs = [], []
        for sample in map(draw, [size] * trials if size in sizes else []):
            ours.append(summarize(metric, sample))
            if truths and size in BOOTSTRAP_SIZES:
                theirs.append(percentile_bootstrap(metric, sample))
        for index, line in enumerate(cells):
            truth = truths and truths[index]
            line.append(percent(coverage([each[index] for each in ours], truth)) if ours else "")
            if theirs:
                low, high = np.array(theirs)[:, index].T
                line[-1] += f" ({np.mean((low <= truth) & (truth <= high)):.1%})"
    return iter(cells)


def values(data: Path, trials: int) -> Iterator[list[str]]:
    summaries = [output for output in summeval(data) if output.system in TWO_SYSTEMS]
    nucleus = by_system(decoding_outputs(data))["nucleus"]
    for name, outputs in (("summeval, 2 a prompt", summaries), ("nucleus outputs", nucleus)):
        for metric in map(parse, ("bleu", "chrf", "rouge", "repetition", "length")):
            whole = records(metric, outputs)
            yield from lines(
                name, metric, partial(Population(whole).draw, rng), trials, whole=whole
            )
    draw = partial(random_toxicities, rng)
    yield from lines("simulated, 5 a prompt", parse("toxicity"), draw, trials, whole=draw(100_000))
    for metric in map(parse, ("distinct", "self_bleu")):
        draw = partial(random_records, metric, rng, samples=2)
        yield from lines("simulated, 2 a prompt", metric, draw, trials // 2)
        # Drawn without replacement, since a repeated text is not what a new sample would bring.
        draw = partial(Population(records(metric, nucleus)).draw, rng, replace=False)
        yield from lines("nucleus outputs", metric, draw, trials // 2, sizes=(30, 100))


def differences(data: Path, trials: int) -> Iterator[list[str]]:
    systems = by_system(summeval(data))
    for metric in map(parse, ("bleu", "rouge")):
        ours, theirs = (sorted(records(metric, systems[name])) for name in TWO_SYSTEMS)
        truth, left, right = (
            compare(metric, ours, theirs, 1)[0],
            Population(ours),
            Population(theirs),
        )
        line = ["summeval, one system less another", truth.name]
        for size in SIZES:
            draws = rng.integers(len(left.groups), size=(trials, size))
            found = [compare(metric, left.take(each), right.take(each), 1)[0] for each in draws]
            line.append(percent(coverage(found, truth.value)))
        yield line
    for metric in map(parse, ("distinct", "self_bleu")):
        line = ["simulated, two equal systems", metric.scores[-1].name]
        for size in SIZES:
            pairs = (random_records(metric, rng, size, 2) for _ in range(trials // 2))
            found = [compare(metric, both[::2], both[1::2], 1)[-1] for both in pairs]
            line.append(percent(coverage(found, 0)))
        yield line


def mauve(trials: int) -> Iterator[list[str]]:
    metric, rng = parse("mauve"), np.random.default_rng(0)
    for gap in (0, 0.7, 1.5):
        found = [summarize(metric, random_features(rng, 500, gap))[0] for _ in range(trials)]
        yield [f"{np.mean([each.value for each in found]):.2f}", percent(coverage(found))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--trials", type=int, default=2000)
    arguments = parser.parse_args()
    header = ["Population", "Score", *(f"{size} prompts" for size in SIZES)]
    print("Coverage; in brackets, a percentile bootstrap's. Bold is outside 93 to 97%.\n")
    found = [
        *values(arguments.data, arguments.trials),
        *differences(arguments.data, arguments.trials),
    ]
    print(table(header, found), end="\n\n")
    print(
        table(
            ["MAUVE of simulated features, 500 prompts", "Coverage"], mauve(arguments.trials // 5)
        )
    )


if __name__ == "__main__":
    main()
