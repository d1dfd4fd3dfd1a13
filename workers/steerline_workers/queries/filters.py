"""The queries that are dropped by default."""

from collections.abc import Iterable

from steerline_evaluators.queries.entities import Entity
from steerline_evaluators.queries.terms import terms_of

_MUST_BE_THE_ITEMS = ("brand", "model", "number", "quantity", "size")


def misleads(query: str, entities: Iterable[Entity] | None, title: str) -> bool:
    """Whether it names a brand, a number or a size that the title lacks.

    Any word may be one in a query that could not be tagged.
    """
    if entities is None:
        return not set(terms_of(query)) <= set(terms_of(title))
    named = [term for term in terms_of(query) if term[0].isdigit()]
    for entity in entities:
        if entity.type in _MUST_BE_THE_ITEMS:
            named += terms_of(query[entity.start : entity.end])
    return not set(named) <= set(terms_of(title))
