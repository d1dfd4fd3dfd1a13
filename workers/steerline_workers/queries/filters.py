"""The queries that are dropped by default."""

from collections.abc import Iterable
from itertools import pairwise

from steerline_evaluators.queries.entities import Entity
from steerline_evaluators.queries.terms import terms_of

_MUST_BE_THE_ITEMS = ("audience", "brand", "colour", "model", "number", "quantity", "size")


def misleads(query: str, entities: Iterable[Entity] | None, title: str) -> bool:
    """Whether it names a brand, a number, a size, a colour or an audience that the title lacks.

    Any word may be one in a query that could not be tagged.
    """
    if entities is None:
        return not set(terms_of(query)) <= set(terms_of(title))
    terms, own = terms_of(query), terms_of(title)
    named = {term for term in terms if term[0].isdigit()} | _names_in(query, entities)
    # "12 inch" is not among the sizes of "10 inch, 12 pack".
    units = {after for term, after in pairwise(own) if term[0].isdigit()}
    measures = {pair for pair in pairwise(terms) if pair[0][0].isdigit() and pair[1] in units}
    return not (named <= set(own) and measures <= set(pairwise(own)))


def names_another(query: str, found: str, entities: Iterable[Entity], title: str) -> bool:
    """Whether it has a brand or a size from the title that it finds, which this one lacks.

    The tagger knows a brand far better in a title than in a query of two words.
    """
    return bool(_names_in(found, entities).intersection(terms_of(query)) - set(terms_of(title)))


def _names_in(text: str, entities: Iterable[Entity]) -> set[str]:
    names = (text[each.start : each.end] for each in entities if each.type in _MUST_BE_THE_ITEMS)
    return {term for name in names for term in terms_of(name)}
