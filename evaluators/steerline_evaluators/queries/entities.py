"""Entities in a text, and the tags that stand for them: outside, opening a type, or going on."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from steerline.errors import invalid
from steerline.v1.training_pb2 import EntitySpan
from steerline.wording import unknown
from steerline_evaluators.queries.words import PIECE

OUTSIDE, UNKNOWN = 0, -100
# In nats: a type is taken if it is a twentieth as likely as the best.
_MOST_FAVOUR = 3
# A brand that is asked for ends before a word that is less sure than this, beside its first.
_LEAST_BRAND_RATIO = 0.95

Pattern = tuple[str, ...]
"""Entity types in order."""


class Entity(NamedTuple):
    type: str
    start: int
    end: int
    confidence: float = 1.0


class Unit(NamedTuple):
    """A stretch of text that gets one tag, which is read at its first token."""

    token: int
    start: int
    end: int


def pattern_of(types: Iterable[str]) -> Pattern:
    """Neighbours of one type count once."""
    return tuple(name for name, _ in groupby(filter(None, types)))


def parse_pattern(code: str) -> Pattern:
    return pattern_of(name.strip().casefold() for name in code.split(","))


def asked_pattern(types: Iterable[str], known: Sequence[str]) -> Pattern:
    """Refuses a type that the tagger does not know."""
    for name in (pattern := parse_pattern(",".join(types))):
        if name not in known:
            raise invalid(f"types: {unknown('entity type', name, known)}")
    return pattern


def units_of(text: str, encoding: Any, most_tokens: int) -> list[Unit]:
    """`encoding` has no special tokens. Chinese characters that share a token share a unit."""
    pieces = {piece.start(): piece.end() for piece in PIECE.finditer(text)}
    units: dict[int, Unit] = {}
    last = None
    for token, (start, end) in enumerate(encoding.offsets[:most_tokens]):
        start = end - len(text[start:end].lstrip())
        if start in pieces and start < end:
            last = units[start] = Unit(token, start, max(pieces[start], end))
        elif last and end > last.end and start < end:
            last = units[last.start] = last._replace(end=end)
    return list(units.values())


def tags_of(units: Sequence[Unit], spans: Sequence[EntitySpan], types: Sequence[str]) -> list[int]:
    tags, before = [], None
    for unit in units:
        span = next((s for s in spans if s.start < unit.end and unit.start < s.end), None)
        if span is None or not span.type:
            tags.append(OUTSIDE if span is None else UNKNOWN)
        else:
            tags.append(1 + 2 * list(types).index(span.type.casefold()) + (span == before))
        before = span
    return tags


def entities_with(
    wanted: Sequence[str], units: Sequence[Unit], log_probs: NDArray[np.float32], types: list[str]
) -> list[Entity]:
    """A wanted type that is not found gets the benefit of the doubt, little by little."""
    favoured = log_probs.copy()
    for _ in range(_MOST_FAVOUR + 1):
        tags = _best_tags(favoured)
        if "brand" in wanted:
            _end_brands(tags, 1 + 2 * types.index("brand"), units, log_probs)
        entities = _entities(units, tags, log_probs, types)
        if not (missing := set(wanted) - {entity.type for entity in entities}):
            break
        for place in map(types.index, missing):
            favoured[:, 1 + 2 * place : 3 + 2 * place] += 1
    return entities


def _end_brands(
    tags: list[int], opening: int, units: Sequence[Unit], log_probs: NDArray[np.float32]
) -> None:
    """A tagger tends to run on from a brand into a product line, as in "Persil ProClean"."""
    chances, least = np.exp(log_probs[:, opening : opening + 2]).sum(1), 0.0
    for at, tag in enumerate(tags):
        if tag == opening:
            least = _LEAST_BRAND_RATIO * chances[at]
        elif tag == opening + 1:
            is_new_word = units[at].start > units[at - 1].end
            if tags[at - 1] == OUTSIDE or (is_new_word and chances[at] < least):
                tags[at] = OUTSIDE


def _entities(
    units: Sequence[Unit], tags: list[int], log_probs: NDArray[np.float32], types: list[str]
) -> list[Entity]:
    runs: list[tuple[int, list[int]]] = []
    for place, tag in enumerate(tags):
        if tag % 2:
            runs.append((tag, [place]))
        elif tag:
            runs[-1][1].append(place)
    return [
        Entity(
            types[tag // 2],
            units[places[0]].start,
            units[places[-1]].end,
            float(np.exp(log_probs[places, tag : tag + 2]).sum(1).mean()),
        )
        for tag, places in runs
    ]


def _best_tags(log_probs: NDArray[np.float32]) -> list[int]:
    """The likeliest sequence in which only an opened entity goes on, by Viterbi's algorithm."""
    if not len(log_probs):
        return []
    going_on = np.arange(2, log_probs.shape[1], 2)
    scores, sources = log_probs[0].copy(), []
    scores[going_on] = -np.inf
    for row in log_probs[1:]:
        source = np.full(len(row), scores.argmax())
        source[going_on] = going_on - (scores[going_on - 1] > scores[going_on])
        scores = scores[source] + row
        sources.append(source)
    tags = [int(scores.argmax())]
    for source in reversed(sources):
        tags.append(int(source[tags[-1]]))
    return tags[::-1]
