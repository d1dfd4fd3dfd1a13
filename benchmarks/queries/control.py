"""Whether queries have the types asked for, judged by `oa_mine`'s labelled values."""

import random
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from benchmarks.controllers.data import Data
from benchmarks.queries import labelled
from benchmarks.queries.arms import firsts
from benchmarks.queries.pipeline import Pipeline
from benchmarks.reporting import table
from steerline.v1.queries_pb2 import QUERY_ARM_EXTRACTIVE, QUERY_ARM_GENERATED, CatalogueItem
from steerline_evaluators.controllers.files import shipped
from steerline_evaluators.queries.entities import Pattern, pattern_of
from steerline_evaluators.queries.shelved import Shelved
from steerline_evaluators.queries.words import LINKS, query_words, tidied
from steerline_workers.queries.defaults import STARTER_TAGGER, STARTER_WRITER
from steerline_workers.queries.generated import request_for
from steerline_workers.queries.titles import Title, read_titles

Values = list[tuple[str, list[str]]]
"""The type and the words of each labelled value."""


class Case(NamedTuple):
    row: labelled.Row
    values: Values
    code: Pattern


def report(data: Data, home: Path, split: str) -> str:
    pipeline, asked = Pipeline(home), list(cases(data, split))
    writer = shipped()[STARTER_WRITER]
    tagger = Shelved(pipeline.config).tagger(shipped()[STARTER_TAGGER])
    titles = read_titles(tagger, (each.row["title"] for each in asked))
    true = [labelled.as_title(labelled.title(each.row, others="feature")) for each in asked]
    systems = {
        "Generated, with codes": suggested(pipeline, asked, QUERY_ARM_GENERATED, writer),
        "The same writer, with no code": _written(pipeline, writer, titles, [()] * len(asked)),
        "Extractive": suggested(pipeline, asked, QUERY_ARM_EXTRACTIVE, writer),
        "The writer with codes, given the labels in place of the tagger's entities": _written(
            pipeline, writer, true, [each.code for each in asked]
        ),
    }
    rows, sizes = [], np.array([len(each.code) for each in asked])
    for name, texts in systems.items():
        own = distances(texts, asked)
        shares = [np.mean(own[which] == 0) for which in (sizes > 0, sizes == 2, sizes == 3)]
        rows.append([name, *(f"{share:.1%}" for share in shares), f"{own.mean():.2f}"])
    return table([f"{len(asked)} titles", "Exact", "Two types", "Three", "Levenshtein"], rows)


def suggested(pipeline: Pipeline, asked: Sequence[Case], arm: int, writer: Path) -> list[str]:
    files = {"tagger": shipped()[STARTER_TAGGER], "writer": writer}
    tasks = [
        pipeline.drafted(arm, files, [CatalogueItem(title=each.row["title"])], types=each.code)
        for each in asked
    ]
    pipeline.answer(writer, tasks)
    return firsts([pipeline.suggester.suggest(task)[0] for task in tasks])


def _written(
    pipeline: Pipeline, writer: Path, titles: Sequence[Title], codes: Sequence[Pattern]
) -> list[str]:
    """The writer's best beam, with no filter."""
    pairs, tuning = zip(titles, codes, strict=True), pipeline.suggester.tuning
    requests = [request_for(title, code, "writer", tuning) for title, code in pairs]
    return [reply.outputs[0].text for reply in pipeline.generate(writer, requests)]


def distances(texts: Sequence[str], asked: Sequence[Case]) -> np.ndarray:
    pairs = zip(texts, asked, strict=True)
    return np.array([Levenshtein.distance(judged(t, c.values, c.code), c.code) for t, c in pairs])


def judged(query: str, values: Values, wanted: Pattern) -> Pattern:
    """Each word has the type of a labelled value that holds it. Any other is a type of its own."""
    types: list[str] = []
    words = [word for word in query.split() if word not in LINKS]
    while words:
        runs = ((_shared(words, own), kind in wanted, kind) for kind, own in values)
        length, _, kind = max(runs)
        types.append(kind if length else "unlabelled")
        words = words[max(length, 1) :]
    return pattern_of(types)


def _shared(words: Sequence[str], value: Sequence[str]) -> int:
    return next((at for at, word in enumerate(words) if word not in value), len(words))


def cases(data: Data, split: str) -> Iterator[Case]:
    """Each title is asked for two or three of its labelled types, in a random order."""
    dice = random.Random(0)
    for row in labelled.amazon_rows(data, split):
        values = [
            (labelled.ATTRIBUTE_TYPES.get(name, "other"), query_words(tidied(value)))
            for name, own in row["attributes"].items()
            for value in own
        ]
        if len(types := sorted({kind for kind, _ in values} - {"other"})) > 1:
            count = min(dice.choice([2, 3]), len(types))
            yield Case(row, values, tuple(dice.sample(types, count)))
