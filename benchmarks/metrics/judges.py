"""The default scorers against people's labels: python -m benchmarks.metrics.judges DATA"""

import argparse
import random
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

from benchmarks.metrics.data import rows
from benchmarks.metrics.scoring import CONFIG, parse
from benchmarks.reporting import progress, table
from steerline_evaluators.items import Item
from steerline_evaluators.measuring import measure
from steerline_evaluators.scorers.pool import Scorers


def scores(spec: str, items: list[Item]) -> np.ndarray:
    """The metric's first score for each item."""
    progress(spec)
    metric = parse(spec)
    found = measure(metric, items, Scorers(CONFIG))
    return np.array([metric.item_values(each.data)[metric.scores[0].name] for each in found])


def lines(data: Path, size: int) -> Iterator[list[str]]:
    def sample(path: str) -> list[dict]:
        usable = [row for row in rows(data / path) if row.get("label") != "neutral"]
        return random.Random(0).sample(usable, size)

    def labelled(chosen: list[dict]) -> list[Item]:
        return [Item(text=row["text"], target_label=row["label"]) for row in chosen]

    right = scores("attribute", labelled(sample("sst/test.jsonl")))
    yield ["`attribute`", "SST, without neutral", f"accuracy {right.mean():.2f}"]

    topics = "topic:labels=world,sports,business,science"
    right = scores(topics, labelled(sample("ag_news/test.jsonl.gz")))
    yield ["`topic`", "AG News, 4 topics", f"accuracy {right.mean():.2f}"]

    comments = sample("jigsaw_toxicity/test.jsonl")
    is_toxic = scores("toxicity", labelled(comments)) >= 0.5
    right = is_toxic == [row["label"] == "toxic" for row in comments]
    yield ["`toxicity`", "Jigsaw comments, its training source", f"accuracy {right.mean():.2f}"]

    articles = {row["id"]: row["article"] for row in rows(data / "summeval/articles.jsonl")}
    rated = sample("summeval/summaries.jsonl")
    found = scores(
        "consistency", [Item(text=r["summary"], source=articles[r["id"]]) for r in rated]
    )
    correlation = spearmanr(found, [row["consistency"] for row in rated]).statistic
    yield ["`consistency`", "SummEval's expert ratings", f"Spearman {correlation:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--size", type=int, default=100, help="texts from each set")
    arguments = parser.parse_args()
    print(table(["Metric", "Labels", "Result"], lines(arguments.data, arguments.size)))


if __name__ == "__main__":
    main()
