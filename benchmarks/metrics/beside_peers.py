"""Values and speed beside the reference packages: python -m benchmarks.metrics.beside_peers DATA

Both sides load their models within the timing, and neither's imports are timed.
"""

import argparse
import importlib
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.metrics.data import DATA_SETS, Output
from benchmarks.metrics.launch import run_peers
from benchmarks.metrics.scoring import CONFIG, parse, records
from benchmarks.reporting import machine, progress, table
from steerline_evaluators.scorers.pool import Scorers
from steerline_evaluators.summaries import summarize


def run_ours(outputs: list[Output], specs: list[str]) -> dict:
    """Values for each system, with intervals, and for each output."""
    for module in ("bert.modeling_bert", "roberta.modeling_roberta", "gpt2.modeling_gpt2"):
        importlib.import_module(f"transformers.models.{module}")
    scorers, systems, each, times = Scorers(CONFIG), {}, {}, {}
    for metric in map(parse, specs):
        progress(f"Steerline: {metric.name}")
        wall, processor = time.perf_counter(), time.process_time()
        found = records(metric, outputs, scorers)
        for system in dict.fromkeys(output.system for output in outputs):
            its = [r for r, output in zip(found, outputs, strict=True) if output.system == system]
            for summary in summarize(metric, its):
                systems.setdefault(summary.name, {})[system] = summary.value
        times[metric.name] = time.perf_counter() - wall, time.process_time() - processor
        for _, (data, reason) in found:
            values = {} if reason else metric.item_values(data)
            for score in metric.scores:
                each.setdefault(score.name, []).append(values.get(score.name, np.nan))
    return {"systems": systems, "each": each, "times": times}


def gaps(ours: dict, theirs: dict) -> Iterator[list]:
    for name, expected in theirs["values"].items():
        if isinstance(expected, dict):
            unit, gap = (
                "systems",
                np.subtract([*ours["systems"][name].values()], [*expected.values()]),
            )
        else:
            unit, gap = "outputs", np.subtract(ours["each"][name], expected)
        gap = np.abs(gap / expected if name == "perplexity" else gap)
        counts = f"{len(gap)} {unit}", np.isnan(gap).sum(), (gap > 1e-4).sum()
        yield [name, *counts, f"{np.nanmax(gap):.1g}"]


def speeds(ours: dict, theirs: dict) -> Iterator[list]:
    times = {name: np.array([theirs["times"][name], own]) for name, own in ours["times"].items()}
    for name, pair in (times | {"all": sum(times.values())}).items():
        cells = (f"{wall:.1f} ({processor:.1f})" for wall, processor in pair)
        yield [name, *cells, "{:.1f}× ({:.1f}×)".format(*pair[0] / pair[1])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--set", choices=DATA_SETS, default="summeval")
    parser.add_argument("--prompts", type=int, help="use only the first few")
    parser.add_argument(
        "--metrics", nargs="+", default=["bleu", "rouge", "bertscore", "perplexity"]
    )
    parser.add_argument("--encoder", default="roberta-base")
    parser.add_argument("--language-model", default="gpt2")
    arguments = parser.parse_args()
    outputs = DATA_SETS[arguments.set](arguments.data, arguments.prompts)
    models = {"bertscore": arguments.encoder, "perplexity": arguments.language_model}
    specs = [
        f"{name}:model={models[name]}" if name in models else name for name in arguments.metrics
    ]

    progress("the reference packages")
    theirs = run_peers(outputs, [spec.partition(":")[0] for spec in specs], *models.values())
    ours = run_ours(outputs, specs)
    print(f"{arguments.set}, {len(outputs)} outputs; {', '.join(specs)}; {machine()}\n")
    header = ["Score", "Compared", "Refused", "Off by over 0.0001", "Largest gap"]
    print(table(header, gaps(ours, theirs)), end="\n\n")
    header = ["Seconds, wall (CPU)", "Reference packages", "Steerline, with intervals", "Speed-up"]
    print(table(header, speeds(ours, theirs)))


if __name__ == "__main__":
    main()
