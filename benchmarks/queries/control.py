"""Whether queries have the types asked for, judged by `oa_mine`'s labelled values."""

import random
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from rapidfuzz.distance import Levenshtein

from benchmarks.controllers.data import Data
from benchmarks.queries import labelled
from benchmarks.queries.pipeline import Pipeline
from benchmarks.reporting import table
from steerline.v1.queries_pb2 import QUERY_ARM_EXTRACTIVE, QUERY_ARM_GENERATED, CatalogueItem
from steerline.v1.scorer_pb2 import SuggestTask
from steerline_evaluators.controllers.files import shipped
from steerline_evaluators.queries.entities import Pattern, pattern_of
from steerline_evaluators.queries.words import LINKS, query_words, tidied
from steerline_workers.queries.defaults import STARTER_TAGGER, STARTER_WRITER

Values = list[tuple[str, list[str]]]
"""The type and the words of each labelled value."""


def report(data: Data, home: Path, split: str) -> str:
    pipeline, cases = Pipeline(home), list(_cases(data, split))
    tagger, writer = shipped()[STARTER_TAGGER], shipped()[STARTER_WRITER]
    files = {"tagger": tagger, "writer": writer}
    digests = {role: pipeline.shelve(file).stem for role, file in files.items()}

    tasks = []
    for title, _, code in cases:
        generator = {"arm": QUERY_ARM_GENERATED, "types": code, **{role: role for role in files}}
        task = SuggestTask(generator=generator, digests=digests, items=[{"title": title}], n=1)
        task.drafts.extend(pipeline.suggester.draft(task))
        tasks.append(task)
    requests = [request for task in tasks for request in task.drafts[0].requests]
    replies = iter(pipeline.generate(writer, requests))
    for task in tasks:
        task.drafts[0].replies.extend([next(replies) for _ in task.drafts[0].requests])
    coded = [pipeline.suggester.suggest(task)[0] for task in tasks]
    for request in requests:
        request.prompt = " " + request.prompt[request.prompt.index("|") :]
    replies = iter(pipeline.generate(writer, requests))
    uncoded = [next(replies).outputs[0].text if task.drafts[0].requests else "" for task in tasks]
    extracted = [
        pipeline.suggest(
            QUERY_ARM_EXTRACTIVE, {"tagger": tagger}, [CatalogueItem(title=title)], types=code
        )[0]
        for title, _, code in cases
    ]
    systems = {
        "Generated, with codes": [
            e.queries[0].text if e.queries and not e.fallback else "" for e in coded
        ],
        "The same writer, with no code": uncoded,
        "Extractive": [each.queries[0].text if each.queries else "" for each in extracted],
    }
    rows = []
    for name, texts in systems.items():
        distances = np.array(
            [
                Levenshtein.distance(judged(text, values, code), code)
                for text, (_, values, code) in zip(texts, cases, strict=True)
            ]
        )
        sizes = np.array([len(code) for *_, code in cases])
        shares = [np.mean(distances[own] == 0) for own in (sizes > 0, sizes == 2, sizes == 3)]
        rows.append([name, len(cases), *(f"{s:.1%}" for s in shares), f"{distances.mean():.2f}"])
    return table(["System", "Titles", "Exact", "Two types", "Three", "Levenshtein"], rows)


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


def _cases(data: Data, split: str) -> Iterator[tuple[str, Values, Pattern]]:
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
            yield row["title"], values, tuple(dice.sample(types, count))
