"""The four arms on `home_depot`: coverage, what their queries find, and chrF."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.controllers.data import Data
from benchmarks.queries.pipeline import Pipeline
from benchmarks.queries.shop import Case, Shop
from benchmarks.reporting import table
from steerline.v1 import queries_pb2 as pb
from steerline_evaluators import summaries
from steerline_evaluators.controllers.files import shipped
from steerline_evaluators.items import Item, Record
from steerline_evaluators.measuring import measure
from steerline_evaluators.metrics.chrf import Chrf
from steerline_evaluators.queries.index import CatalogueIndex
from steerline_evaluators.scorers.pool import Scorers
from steerline_workers.queries.defaults import STARTER_TAGGER

GENERATED = "Generated"
HEADER = ["Coverage", "Finds the item", "Median found", "Words", "chrF"]


class Judge:
    """An item with no query, or only a fallback, counts against every figure but the median."""

    def __init__(self, pipeline: Pipeline, index: Path, cases: Sequence[Case]) -> None:
        self._index, self._cases = CatalogueIndex(pipeline.shelve(index)), cases
        self._scorers = Scorers(pipeline.config)

    def figures(self, texts: Sequence[str]) -> list[str]:
        pairs = zip(texts, self._cases, strict=True)
        results = [self._index.search(text, item.title) for text, (item, _) in pairs if text]
        (chrf,) = summaries.summarize(Chrf(), self._records(texts))
        return [
            f"{len(results) / len(texts):.1%}",
            f"{sum(each.has_item for each in results) / len(texts):.1%}",
            f"{np.median([each.found for each in results] or [0]):.0f}",
            f"{np.mean([len(text.split()) for text in texts if text] or [0]):.1f}",
            f"{chrf.value:.1f}",
        ]

    def lead(self, texts: Sequence[str], others: Sequence[str], comparisons: int) -> str:
        (lead,) = summaries.compare(
            Chrf(), self._records(texts), self._records(others), comparisons
        )
        return "" if texts is others else f"{lead.value:+.1f} [{lead.low:+.1f}, {lead.high:+.1f}]"

    def _records(self, texts: Sequence[str]) -> list[Record]:
        pairs = zip(texts, self._cases, strict=True)
        items = [Item(text=text, references=tuple(queries)) for text, (_, queries) in pairs]
        return [Record(*each) for each in enumerate(measure(Chrf(), items, self._scorers))]


def firsts(found: Sequence[pb.ItemQueries]) -> list[str]:
    return [each.queries[0].text if each.queries and not each.fallback else "" for each in found]


def report(
    data: Data, home: Path, split: str, count: int, model: str | None, *, unseen: bool
) -> str:
    shop, pipeline = Shop(data, home), Pipeline(home)
    logged = {"tagger": shipped()[STARTER_TAGGER], "index": shop.trained("query_index")}
    files = logged | {
        "writer": shop.trained("query_writer", model),
        "value": shop.trained("query_value"),
    }
    cases = shop.cases(split, count, unseen=unseen)
    items = [item for item, _ in cases]
    task = pipeline.task(pb.QUERY_ARM_GENERATED, files, items)
    systems = {GENERATED: firsts(pipeline.suggester.suggest(task))}
    suggester, tuning = pipeline.suggester, pipeline.suggester.tuning
    suggester.tuning = tuning._replace(demand=0)
    systems["Generated, with no demand"] = firsts(suggester.suggest(task))
    task.generator.ClearField("value")
    systems["Generated, with no demand and no value model"] = firsts(suggester.suggest(task))
    suggester.tuning = tuning
    systems["Generated, with no value model"] = firsts(suggester.suggest(task))
    for name, arm in (
        ("Extractive", pb.QUERY_ARM_EXTRACTIVE),
        ("Item2Item2Query, by title", pb.QUERY_ARM_ITEM2ITEM2QUERY),
        ("Item2Query", pb.QUERY_ARM_ITEM2QUERY),
    ):
        systems[name] = firsts(pipeline.suggest(arm, logged, items))
    for words in (3, 6):
        openings = [" ".join(item.title.lower().split()[:words]) for item in items]
        systems[f"The title's first {words} words"] = openings
    judge = Judge(pipeline, logged["index"], cases)
    rows = [
        [name, *judge.figures(texts), judge.lead(systems[GENERATED], texts, len(systems) - 1)]
        for name, texts in systems.items()
    ]
    return table([f"{len(cases)} titles", *HEADER, "Generated's lead in chrF"], rows)
