"""The public data sets that the checks read, from a folder with one subfolder for each."""

import gzip
import json
from pathlib import Path
from typing import NamedTuple

DECODING_METHODS = ("greedy", "beam", "topk", "nucleus", "typical", "contrastive")


class Output(NamedTuple):
    system: str
    prompt_id: str
    text: str
    references: list[str]
    prompt: str = ""
    source: str = ""


def rows(path: Path) -> list[dict]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def summeval(data: Path, prompts: int | None = None) -> list[Output]:
    """SummEval (Fabbri et al. 2021): 16 systems' summaries of 100 articles, with 11 references."""
    articles = {row["id"]: row for row in rows(data / "summeval/articles.jsonl")[:prompts]}
    outputs = [
        Output(row["system"], row["id"], row["summary"], it["references"], source=it["article"])
        for row in rows(data / "summeval/summaries.jsonl")
        if (it := articles.get(row["id"]))
    ]
    return sorted(outputs, key=lambda output: output.system)


def decoding_outputs(data: Path, prompts: int | None = None) -> list[Output]:
    """GPT-2 large's continuations of 1,000 prompts by six methods (Su and Collier 2023)."""
    folder = data / "decoding_outputs"
    starts = {row["id"]: row for row in rows(folder / "prompts.jsonl.gz")[:prompts]}
    return [
        Output(method, str(row["id"]), row["text"], [start["human"]], start["prefix"])
        for method in DECODING_METHODS
        for row in rows(folder / f"{method}.jsonl")
        if (start := starts.get(row["id"]))
    ]


def by_system(outputs: list[Output]) -> dict[str, list[Output]]:
    systems: dict[str, list[Output]] = {}
    for output in outputs:
        systems.setdefault(output.system, []).append(output)
    return systems


DATA_SETS = {"summeval": summeval, "decoding_outputs": decoding_outputs}
