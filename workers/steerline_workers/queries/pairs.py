"""What the writer and the value model learn from a title and the queries that led to it."""

import math
import random
from collections.abc import Iterator, Sequence

from steerline.v1.queries_pb2 import QueryClicks
from steerline.v1.training_pb2 import TrainingExample
from steerline_evaluators.queries.words import joined, tidied
from steerline_workers.queries.titles import PRODUCT, Part, Title, types_of, words_of

_CLICKS_A_CONVERSION = 5
_UNCODED_SHARE, _WIDENED_SHARE = 0.15, 0.25
_RIVALS = 3


def worth(row: QueryClicks) -> float:
    """Damped, so that a few best sellers do not drown the rest."""
    return math.log2(1 + row.clicks + _CLICKS_A_CONVERSION * row.conversions)


def writer_pair(title: Title, query: Sequence[Part], dice: random.Random) -> TrainingExample:
    """The query under its own code, or under none; or with entities dropped or shuffled."""
    draw = dice.random()
    if draw > 1 - _WIDENED_SHARE:
        query = widened(query, dice)
    code = () if draw < _UNCODED_SHARE else types_of(query)
    # After a space, a word has the tokens that it has in the source.
    return TrainingExample(source=title.source(code), text=f" {joined(words_of(query))}")


def widened(query: Sequence[Part], dice: random.Random) -> Sequence[Part]:
    entities = [part for part in query if part.type]
    spare = [part for part in entities if part.type != PRODUCT]
    if len(entities) < 2:
        return query
    if spare and dice.random() < 0.5:
        entities.remove(dice.choice(spare))
        return entities
    return dice.sample(entities, len(entities))


def value_examples(
    text: str, title: Title, rows: Sequence[QueryClicks], dice: random.Random
) -> Iterator[TrainingExample]:
    """Values run from 0 to 1, which the item's best query has.

    A log shows few of the queries that a writer might offer. So others are made up from the
    title, and each is worth as much of a clicked query as it has in common with it.
    """
    best = max(map(worth, rows))
    clicked = [(title.project(row.query), worth(row) / best) for row in rows if worth(row)]
    clicked = [(parts, value) for parts, value in clicked if parts]
    if not clicked:
        return
    query = dice.choices([parts for parts, _ in clicked], [value for _, value in clicked])[0]
    for parts in (query, *(_rival(title, query, dice) for _ in range(_RIVALS))):
        if words := words_of(parts):
            value = max(value * _overlap(words, words_of(other)) for other, value in clicked)
            yield TrainingExample(source=text, text=joined(words), value=value)
    if ignored := [typed for row in rows if not worth(row) and (typed := tidied(row.query))]:
        yield TrainingExample(source=text, text=dice.choice(ignored).lower(), value=0)


def _rival(title: Title, query: Sequence[Part], dice: random.Random) -> list[Part]:
    products = [part for part in title.parts if part.type == PRODUCT]
    core = [dice.choice(products)] if products and dice.random() < 0.7 else query[-1:]
    others = [part for part in title.parts if part.type and part not in core]
    parts = [*dice.sample(others, min(dice.choice([0, 1, 1, 1, 2]), len(others))), *core]
    return [
        part._replace(words=part.words[-1:] if dice.random() < 0.5 else part.words[:1])
        if dice.random() < 0.2
        else part
        for part in parts
    ]


def _overlap(first: Sequence[str], second: Sequence[str]) -> float:
    """Dice's coefficient, with each word weighed by its length."""
    shared = sum(map(len, set(first) & set(second)))
    return 2 * shared / (sum(map(len, set(first))) + sum(map(len, set(second))))
