"""Ratings by criterion, from a study or from a user's table."""

import hashlib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from steerline.errors import invalid
from steerline.v1.agreement_pb2 import RatingRow
from steerline.wording import shown
from steerline_server.studies.rubrics import folded, is_number, normal

MAX_CRITERIA = 32
MAX_RATERS = 10_000
MAX_NAME_LENGTH = 256

_MAX_VARIANT_NAMES = 10_000
_UNNAMED = "score"
# What tables write for no value. Beside labels, "none" may be one of them.
_MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "skip", "skipped", ".", "-"}
_NO_NUMBER = {"none"}
# A scale's point as survey tools write it: "5 - excellent", "5 = excellent" or "5 (excellent)".
_WORDED_POINT = re.compile(r"(-?\d+)(?: [-–—] | ?[=:(] ?)[^\W\d].*")

_normal = lru_cache(maxsize=1024)(normal)


class Score(NamedTuple):
    item: str
    side: str
    rater: str
    value: str
    line: int = 0


@dataclass
class Column:
    """One criterion's ratings."""

    ordered: bool = True
    scores: list[Score] = field(default_factory=list)
    missing: list[Score] = field(default_factory=list)


class Sheet(NamedTuple):
    columns: dict[str, Column]
    prompts: dict[str, str]
    """By item, what it shares with the others of its prompt. Empty if it stands alone."""


class SheetReader:
    """Takes a table's rows as they arrive, and refuses those that contradict each other."""

    def __init__(
        self, raters: Iterable[str] = (), variants: Mapping[str, tuple[str, str]] | None = None
    ) -> None:
        """The rows must fit a study's `raters` too, and its `variants` of each item."""
        self._scores: dict[str, dict[tuple[str, str, str], Score]] = defaultdict(dict)
        self._prompts: dict[str, str] = {}
        self._variants = dict(variants or {})
        stored = {name for pair in self._variants.values() for name in pair}
        self._variant_names = _Names("variant", _MAX_VARIANT_NAMES, stored)
        self._raters = _Names("rater", MAX_RATERS, raters)
        self._criteria = _Names("criterion", MAX_CRITERIA)

    def add(self, rows: Iterable[RatingRow]) -> None:
        for row in rows:
            line, value = row.line, row.score
            value = value and _normal(check_length("score", value, line))
            rater = self._raters.take(row.rater, line)
            name = self._criteria.take(row.criterion or _UNNAMED, line)
            score = Score(row.item, row.side.lower(), rater, value, line)
            self._note_item(score, _prompt_key(row))
            self._note_variants(score, (row.variant, row.variant_b))
            earlier = self._scores[name].setdefault(score[:3], score)
            if earlier.value == value or value in _MISSING:
                continue
            if earlier.value not in _MISSING:
                raise invalid(
                    f"line {line}: {shown(rater)} gave the item {shown(score.item)} "
                    f"another {name} on line {earlier.line}; keep one of the two"
                    + (
                        ", or add a criterion column that tells them apart"
                        if name == _UNNAMED
                        else ""
                    )
                )
            self._scores[name][score[:3]] = score

    def sheet(self) -> Sheet:
        if _UNNAMED in self._scores and len(self._scores) > 1:
            line = next(iter(self._scores[_UNNAMED].values())).line
            raise invalid(f"line {line}: the criterion is empty or `{_UNNAMED}`, beside named ones")
        columns = {name: _column(name, list(s.values())) for name, s in self._scores.items()}
        return Sheet(columns, self._prompts)

    def _note_item(self, score: Score, prompt: str) -> None:
        if score.side not in ("", "a", "b"):
            raise invalid(f"line {score.line}: side must be a or b; got {shown(score.side)}")
        if (known := self._prompts.get(score.item)) is None:
            check_length("item", score.item, score.line)
        if known and prompt and known != prompt:
            raise invalid(
                f"line {score.line}: the item {shown(score.item)} has another prompt further up; "
                "give each output its own item"
            )
        self._prompts[score.item] = known or prompt

    def _note_variants(self, score: Score, given: tuple[str, str]) -> None:
        for name in filter(None, given):
            self._variant_names.take(name, score.line)
        if self._variants.setdefault(score.item, given) != given and any(given):
            raise invalid(
                f"line {score.line}: the item {shown(score.item)} has another variant elsewhere; "
                "give each output its own item, and those of one prompt one prompt_id"
            )


class _Names:
    """A table's raters, criteria or variants. A slip in typing one must not make another."""

    def __init__(self, kind: str, most: int, stored: Iterable[str] = ()) -> None:
        self._kind = kind
        self._most = most
        self._known = {name: name for name in stored}
        self._by_likeness = {likeness(name): (name, "in the study") for name in self._known}

    def take(self, typed: str, line: int) -> str:
        if name := self._known.get(typed):
            return name
        name = unicodedata.normalize("NFC", typed)
        key = likeness(check_length(self._kind, name, line))
        first, place = self._by_likeness.setdefault(key, (name, f"on line {line}"))
        if first != name:
            raise invalid(
                f"line {line}: the {self._kind} {shown(name)} is spelled {shown(first)} "
                f"{place}; use one spelling, or names that differ more"
            )
        if len(self._by_likeness) > self._most:
            raise invalid(f"line {line}: a table may have {self._most} values of {self._kind}")
        self._known[typed] = name
        return name


def likeness(name: str) -> str:
    """The same for two spellings of one name."""
    return " ".join(folded(name).rstrip(".").split())


def check_length(kind: str, name: str, line: int) -> str:
    if not name:
        raise invalid(f"line {line}: {kind} is empty")
    if len(name) > MAX_NAME_LENGTH:
        rule = f"may have {MAX_NAME_LENGTH} characters"
        raise invalid(f"line {line}: {kind} {rule}; got {len(name)}")
    return name


def _prompt_key(row: RatingRow) -> str:
    if key := row.prompt_id:
        return check_length("prompt_id", key, row.line)
    return (text := row.prompt) and hashlib.blake2b(text.encode(), digest_size=8).hexdigest()


def _without_wording(scores: list[Score]) -> list[Score]:
    """As labels, a scale's points would be as far from their neighbours as from the other end."""
    matches = map(_WORDED_POINT.fullmatch, {score.value for score in scores})
    points = {match[0]: normal(match[1]) for match in matches if match}
    # Where two labels start with one number, it is not their value.
    if not points or len(set(points.values())) < len(points):
        return scores
    return [score._replace(value=points.get(score.value, score.value)) for score in scores]


def _column(name: str, scores: list[Score]) -> Column:
    scores = _without_wording(scores)
    values = {score.value for score in scores} - _MISSING
    numbers = set(filter(is_number, values))
    labels = values - numbers - (_NO_NUMBER if numbers else set())
    if numbers and labels:
        number, label = (next(s for s in scores if s.value in kind) for kind in (numbers, labels))
        raise invalid(
            f"line {label.line}: {name} is {shown(label.value)}, but a number on line "
            f"{number.line}; use numbers or labels throughout, and leave a skip empty"
        )
    column, given = Column(ordered=not labels), labels or numbers
    for score in scores:
        (column.scores if score.value in given else column.missing).append(score)
    return column
