"""Varies each of the generated arm's ranking weights on the dev split, over the same beams."""

from functools import cache
from pathlib import Path

from benchmarks.controllers.data import Data
from benchmarks.queries.arms import HEADER, Judge, firsts
from benchmarks.queries.pipeline import Pipeline
from benchmarks.queries.shop import Shop
from benchmarks.reporting import table
from steerline.v1.queries_pb2 import QUERY_ARM_GENERATED
from steerline_evaluators.controllers.files import shipped
from steerline_evaluators.scorers.queries import QueryValue
from steerline_workers.queries.defaults import STARTER_TAGGER

_TRIED = {
    "length_penalty": (-0.5, 0, 0.5, 1),
    "share": (0, 0.5, 1),
    "confidence": (0, 2),
    "value": (0, 2, 4, 8),
    "demand": (0, 15, 30, 60),
    "finds_item": (0, 4, 8, 16),
    "finds_enough": (0, 2, 4, 6),
}


def report(data: Data, home: Path, count: int, model: str | None) -> str:
    shop, pipeline = Shop(data, home), Pipeline(home)
    files = {role: shop.trained(f"query_{role}") for role in ("index", "value")}
    files |= {"tagger": shipped()[STARTER_TAGGER], "writer": shop.trained("query_writer", model)}
    cases = shop.cases("dev", count)
    task = pipeline.task(QUERY_ARM_GENERATED, files, [item for item, _ in cases])
    judge, suggester = Judge(pipeline, files["index"], cases), pipeline.suggester
    # The beams stay the same, so they need rating only once.
    rate = cache(QueryValue.rate)
    QueryValue.rate = lambda model, pairs: rate(model, tuple(pairs))
    chosen, rows = suggester.tuning, []
    for name, values in _TRIED.items():
        for value in values:
            suggester.tuning = chosen._replace(**{name: value})
            rows.append([name, value, *judge.figures(firsts(suggester.suggest(task)))])
    return f"{chosen}\n\n{table(['Weight', 'Value', *HEADER], rows)}"
