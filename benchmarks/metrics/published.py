"""Published diversity, and MAUVE beside mauve-text: python -m benchmarks.metrics.published DATA"""

import argparse
import csv
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.metrics.data import Output, by_system, decoding_outputs
from benchmarks.metrics.scoring import CONFIG, parse, records
from benchmarks.reporting import progress, table, verdict
from steerline_evaluators.scorers.pool import Scorers
from steerline_evaluators.summaries import summarize

TOLERANCE = 0.05


def diversity(systems: dict[str, list[Output]], published: dict[str, dict]) -> Iterator[list]:
    human = [output._replace(text=output.references[0]) for output in systems["greedy"]]
    metric = parse("repetition")
    for name, outputs in {"human": human, **systems}.items():
        value, expected = summarize(metric, records(metric, outputs))[-1].value, published[name]
        gap = abs(value - float(expected["diversity"]))
        yield [name, expected["diversity"], f"{value:.3f}", verdict(gap <= TOLERANCE)]


def mauve(outputs: list[Output], spec: str, scorers: Scorers) -> list[str]:
    """mauve-text clusters our features, and works out the first few features itself."""
    import mauve as mauve_text
    from mauve.compute_mauve import get_features_from_input

    metric = parse(spec)
    found = records(metric, outputs, scorers)
    [ours] = summarize(metric, found)
    kept = [(output, r.measurement.data) for output, r in zip(outputs, found, strict=True)]
    kept = [(output, data) for output, data in kept if data]
    features = np.array([np.frombuffer(data, np.float32).reshape(2, -1) for _, data in kept])
    theirs = [
        mauve_text.compute_mauve(
            p_features=features[:, 1], q_features=features[:, 0], seed=seed
        ).mauve
        for seed in range(25, 25 + metric.seeds)
    ]
    tokenizer = scorers.language_model(metric.scorer).tokenizer
    tokens = []
    for output, _ in kept[:16]:
        pair = [
            tokenizer.encode(text, return_tensors="pt")
            for text in (output.text, *output.references)
        ]
        tokens += [
            each[:, : min(metric.max_tokens, *(row.shape[1] for row in pair))] for each in pair
        ]
    own = get_features_from_input(None, tokens, None, metric.scorer.path, 1024, -1, "both", 1)
    gap = np.abs(own - features[:16].reshape(own.shape)).max() / np.abs(own).max()
    return [
        f"{ours.value:.4f} ({ours.low:.3f} to {ours.high:.3f})",
        f"{np.mean(theirs):.4f} ({min(theirs):.3f} to {max(theirs):.3f})",
        f"{gap:.1g}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--mauve", default="mauve", help="the metric, with any parameters")
    parser.add_argument("--mauve-of", nargs="*", default=[], help="methods, such as nucleus")
    arguments = parser.parse_args()
    systems = by_system(decoding_outputs(arguments.data))
    with (arguments.data / "decoding_outputs/published_scores.csv").open() as lines:
        published = {row["method"]: row for row in csv.DictReader(lines)}
    header = ["Diversity", "Published", "Steerline", f"Within {TOLERANCE}"]
    print(table(header, diversity(systems, published)), end="\n\n")

    scorers, found = Scorers(CONFIG), []
    for name in arguments.mauve_of:
        progress(f"MAUVE of {name}")
        found.append(
            [name, published[name]["mauve"], *mauve(systems[name], arguments.mauve, scorers)]
        )
    if found:
        header = ["Steerline (interval)", "mauve-text (range of seeds)", "Features' relative gap"]
        print(table([arguments.mauve, "Published with gpt2-large, %", *header], found))


if __name__ == "__main__":
    main()
