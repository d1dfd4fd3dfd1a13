"""A title as typed words: what the extractive arm arranges, and what the writer reads."""

from collections.abc import Iterable, Sequence
from itertools import groupby, zip_longest
from typing import NamedTuple, Self

from rapidfuzz import fuzz, process

from steerline_evaluators.queries.entities import Entity, Pattern, pattern_of
from steerline_evaluators.queries.terms import terms_of
from steerline_evaluators.queries.words import LINKS, joined, query_words, trimmed, without_slogans
from steerline_evaluators.scorers.queries import Tagger

PRODUCT = "product"
_MOST_WORDS = 40
# For a shopper's word to count as a misspelling of the title's.
_LEAST_LETTERS, _LEAST_LIKENESS = 5, 80
_NAMES, _MEASURES = ("brand", "model", "theme"), ("number", "quantity", "size")
# "Brushed nickel" is still nickel.
_ENDING_IN_THEIR_KIND = ("colour", "material")
_DENIALS = frozenset(["free", "no", "non", "not", "without"])
_OPENING_A_TAIL = frozenset(["by", "for", "no", "with", "without"])


class Part(NamedTuple):
    type: str
    """Empty between entities."""
    words: tuple[str, ...]
    confidence: float = 1.0

    @property
    def is_tail(self) -> bool:
        """Whether it reads well only after the product, as "with pockets" does."""
        return self.type not in (PRODUCT, *_NAMES) and self.words[0] in _OPENING_A_TAIL

    def excerpt(self, taken: Sequence[str]) -> "Part":
        """Those of its words, if they still mean the same. If not, enough more of them."""
        whole, taken = trimmed(self.words), trimmed(taken)
        if not self.type:
            return self._replace(words=tuple(taken))
        if set(whole) - LINKS <= set(taken) or _DENIALS.intersection(whole):
            return self
        if self.type == PRODUCT:
            kept = [w for at, w in enumerate(whole) if w in taken or at >= len(whole) - 2]
            return self._replace(words=tuple(trimmed(kept)))
        if self.type in _MEASURES:
            is_unbroken = _without_links(taken) in _without_links(whole)
            is_fair = is_unbroken and taken[0][0].isdigit() and taken[-1] != "x" and len(taken) > 1
        else:
            is_fair = self.type in _ENDING_IN_THEIR_KIND and taken[-1] == whole[-1]
        return self._replace(words=tuple(taken)) if is_fair else self


def words_of(parts: Iterable[Part]) -> list[str]:
    """ "for women" keeps its first word only after the product."""
    words, follows = list[str](), False
    for part in parts:
        words += part.words if follows else trimmed(part.words)
        follows = follows or part.type == PRODUCT
    return trimmed(words)


def reads_well(parts: Sequence[Part]) -> bool:
    """Unlike "with pockets dress" and "dress women's"."""
    product = next((at for at, part in enumerate(parts) if part.type == PRODUCT), None)
    if product is None:
        return True
    dangling = (p for p in parts[product + 1 :] if not p.is_tail and p.words[-1].endswith("'s"))
    return not any(part.is_tail for part in parts[:product]) and not any(dangling)


def types_of(parts: Iterable[Part]) -> Pattern:
    return pattern_of(part.type for part in parts)


class Title(NamedTuple):
    parts: Sequence[Part]

    @classmethod
    def of(cls, text: str, entities: Sequence[Entity]) -> Self:
        stretches, done = [], 0
        for entity, after in zip_longest(entities, entities[1:]):
            stretches.append(Part("", tuple(query_words(text[done : entity.start]))))
            words = query_words(text[entity.start : entity.end], splits_chinese=False)
            kind = entity.type if trimmed(words) and not _modifies(entity, after, text) else ""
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
        """The surest entity of each type that suits its place, if the title has them all."""
        left, chosen = sorted(self.parts, key=lambda part: -part.confidence), []
        for at, kind in enumerate(pattern):
            if not (own := [each for each in left if each.type == kind]):
                return None
            follows = PRODUCT in pattern[:at]
            chosen.append(part := next((each for each in own if each.is_tail == follows), own[0]))
            left = [each for each in left if each.words != part.words]
        return chosen

    def is_named_by(self, parts: Sequence[Part]) -> bool:
        """A query without the product, such as "white", leads away from it."""
        return (PRODUCT in types_of(parts) or PRODUCT not in self.types) and reads_well(parts)

    def parse(self, words: Sequence[str], wanted: Pattern = ()) -> list[Part]:
        """Splits words that come from this title into its entities, the longest runs first.

        Nothing, if one is not the title's.
        """
        parts: list[Part] = []
        while words:
            runs = ((_run(words, part.words), part.type in wanted, part) for part in self.parts)
            length, _, part = max(runs, key=lambda run: (*run[:2], run[2].confidence))
            taken, words = tuple(words[: max(length, 1)]), words[max(length, 1) :]
            if LINKS.issuperset(taken):
                parts.append(Part("", taken))
            elif length:
                parts.append(part.excerpt(taken))
            else:
                return []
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


def read_titles(tagger: Tagger, titles: Iterable[str], wanted: Pattern = ()) -> list[Title]:
    """One that the tagger cannot read has no entities. Nearly every title names a product."""
    if not wanted and PRODUCT in tagger.types:
        wanted = (PRODUCT,)
    texts = list(map(without_slogans, titles))
    readable = list(filter(tagger.reads, texts))
    entities = dict(zip(readable, tagger.tag(readable, wanted), strict=True))
    return [Title.of(text, entities.get(text, [])) for text in texts]


def _modifies(entity: Entity, after: Entity | None, text: str) -> bool:
    """Of two products such as "door refrigerator", the second is what is sold."""
    if not after or not entity.type == after.type == PRODUCT:
        return False
    return text[entity.end : after.start] == " " and after.confidence >= entity.confidence


def _without_links(words: Iterable[str]) -> str:
    return f" {joined(word for word in words if word not in LINKS)} "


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
