"""A title as typed words: what the extractive arm arranges, and what the writer reads."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple, Self

from rapidfuzz import fuzz, process

from steerline_evaluators.queries.entities import Entity, Pattern, pattern_of
from steerline_evaluators.queries.terms import terms_of
from steerline_evaluators.queries.words import LINKS, query_words, trimmed

PRODUCT = "product"
_MOST_WORDS = 40
# For a shopper's word to count as a misspelling of the title's.
_LEAST_LETTERS, _LEAST_LIKENESS = 5, 80


class Part(NamedTuple):
    type: str
    """Empty between entities."""
    words: tuple[str, ...]
    confidence: float = 1.0


def words_of(parts: Iterable[Part]) -> list[str]:
    """ "for women" keeps its first word only after the product."""
    words, follows = list[str](), False
    for part in parts:
        words += part.words if follows else trimmed(part.words)
        follows = follows or part.type == PRODUCT
    return trimmed(words)


def types_of(parts: Iterable[Part]) -> Pattern:
    return pattern_of(part.type for part in parts)


class Title(NamedTuple):
    parts: Sequence[Part]

    @classmethod
    def of(cls, text: str, entities: Iterable[Entity]) -> Self:
        stretches, done = [], 0
        for entity in entities:
            stretches.append(Part("", tuple(query_words(text[done : entity.start]))))
            words = query_words(text[entity.start : entity.end], splits_chinese=False)
            kind = entity.type if trimmed(words) else ""
            stretches.append(Part(kind, tuple(words), entity.confidence))
            done = entity.end
        parts, room = [], _MOST_WORDS
        for part in (*stretches, Part("", tuple(query_words(text[done:])))):
            if part.words and room > 0:
                parts.append(part._replace(words=part.words[:_MOST_WORDS]))
                room -= len(part.words)
        return cls(parts)

    @property
    def words(self) -> list[str]:
        return [word for part in self.parts for word in part.words]

    @property
    def types(self) -> Pattern:
        return tuple(dict.fromkeys(types_of(self.parts)))

    def source(self, code: Pattern) -> str:
        """Types are the only capitalised words: `Colour Product | Brand acme Product mug …`."""
        marked = (f"{(p.type or 'other').capitalize()} {' '.join(p.words)}" for p in self.parts)
        return " ".join(["", *map(str.capitalize, code), "|", *marked])

    def arranged(self, pattern: Pattern) -> list[Part] | None:
        """The surest entity of each type, if the title has them all."""
        left, chosen = sorted(self.parts, key=lambda part: -part.confidence), []
        for kind in pattern:
            if not (part := next((each for each in left if each.type == kind), None)):
                return None
            chosen.append(part)
            left = [each for each in left if each.words != part.words]
        return chosen

    def parse(self, words: Sequence[str], wanted: Pattern = ()) -> list[Part]:
        """Splits words that come from this title into its entities, the longest runs first."""
        parts: list[Part] = []
        while words:
            runs = ((_run(words, part.words), part.type in wanted, part) for part in self.parts)
            length, _, part = max(runs, key=lambda run: (*run[:2], run[2].confidence))
            taken, words = tuple(words[: max(length, 1)]), words[max(length, 1) :]
            is_typed = length and not LINKS.issuperset(taken)
            parts.append(part._replace(words=taken) if is_typed else Part("", taken))
        return parts

    def project(self, query: str) -> list[Part]:
        """A shopper's query in this title's words, or nothing if half of it is not there."""
        places: dict[str, tuple[Part, str]] = {}
        for part in sorted(self.parts, key=lambda part: (part.type != PRODUCT, not part.type)):
            for word in part.words:
                for term in terms_of(word):
                    places.setdefault(term, (part, word))
        terms = terms_of(query)
        found = [places[near] for term in terms if (near := _nearest(term, places.keys()))]
        if 2 * len(found) <= len(terms):
            return []
        runs = groupby(dict.fromkeys(found), key=lambda place: place[0])
        return [part._replace(words=tuple(word for _, word in run)) for part, run in runs]


def _run(words: Sequence[str], among: Sequence[str]) -> int:
    """How many of the first words are among these, in the same order."""
    left = iter(among)
    return next((at for at, word in enumerate(words) if word not in left), len(words))


def _nearest(term: str, known: Iterable[str]) -> str | None:
    if term in (known := list(known)):
        return term
    if len(term) < _LEAST_LETTERS or not term.isalpha():
        return None
    best = process.extractOne(term, known, scorer=fuzz.ratio, score_cutoff=_LEAST_LIKENESS)
    return best[0] if best else None
