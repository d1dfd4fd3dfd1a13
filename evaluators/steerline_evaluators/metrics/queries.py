"""Metrics for suggested queries. The prompt is the item's title, and no query is an empty text."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from pydantic import Field
from rapidfuzz.distance import Levenshtein

from steerline.wording import unknown
from steerline_evaluators.items import Item, Undefined
from steerline_evaluators.metrics.base import Direction, Numbers, Score, SummedMetric
from steerline_evaluators.queries.entities import parse_pattern, pattern_of
from steerline_evaluators.queries.words import tidied
from steerline_evaluators.scorers.pool import Scorers
from steerline_evaluators.stats.jackknife import Floats


class EntityTypes(SummedMetric):
    """The share of queries with just the entity types of `target_label`, such as "colour, product",
    in that order, and the Levenshtein distance between the two orders."""

    name = "entity_types"
    scores = (
        Score("types_match", Direction.HIGHER, 0, 1),
        Score("types_distance", Direction.LOWER, 0),
    )
    needs = ("text", "target_label")
    controller_field = "tagger"
    by_default = False

    tagger: str = Field("query-tagger", min_length=1, description="The tagger that reads a query.")

    def count_all(self, items: Sequence[Item], scorers: Scorers) -> Iterator[Numbers | Undefined]:
        tagger = scorers.shelved.tagger(_file(self, scorers))
        texts = [tidied(item.text) for item in items]
        for item, text, entities in zip(items, texts, tagger.tag(texts), strict=True):
            wanted = parse_pattern(item.target_label)
            if strange := [name for name in wanted if name not in tagger.types]:
                yield Undefined(unknown("entity type", strange[0], tagger.types))
            elif not tagger.reads(text):
                yield Undefined(f"the tagger reads only {' and '.join(tagger.card.scripts)} script")
            else:
                found = pattern_of(entity.type for entity in entities)
                yield [found == wanted, Levenshtein.distance(found, wanted)]


class Search(SummedMetric):
    """How many of a catalogue's products have all of a query's terms, as a geometric mean, and the
    share of queries that find their own item in the first 20."""

    name = "search"
    scores = (
        Score("products_found", Direction.NEITHER, 0),
        Score("item_found", Direction.HIGHER, 0, 1),
    )
    needs = ("text", "prompt")
    controller_field = "index"

    index: str = Field(min_length=1, description="A catalogue's snapshot, from `queries train`.")

    def count_all(self, items: Sequence[Item], scorers: Scorers) -> Iterator[Numbers]:
        index = scorers.shelved.index(_file(self, scorers))
        for item in items:
            results = index.search(item.text, item.prompt)
            yield [np.log1p(results.found), results.has_item]

    def values(self, sums: Floats, outputs: Floats) -> list[Floats]:
        return [np.expm1(sums[0] / outputs), sums[1] / outputs]


class Answered(SummedMetric):
    """The share of outputs that are not blank: a query generator's coverage of the items."""

    name = "answered"
    scores = (Score("answered", Direction.HIGHER, 0, 1),)
    by_default = False

    def count(self, item: Item) -> Numbers:
        return [item.has("text")]


def _file(metric: SummedMetric, scorers: Scorers) -> Path:
    return scorers.shelved.shelf.file(metric.named_controller.partition("#")[2])
