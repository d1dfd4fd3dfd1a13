"""Ratings by criterion, from a study or from a user's table."""

from collections.abc import Iterable, Sized
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from steerline.errors import invalid
from steerline.v1.agreement_pb2 import RatingRow
from steerline.wording import shown
from steerline_server.studies.rubrics import is_number, normal

MAX_CRITERIA = 32
MAX_RATERS = 10_000
MAX_NAME_LENGTH = 256

# What tables write for no value. Beside labels, "none" may be one of them.
_MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "skip", "skipped", ".", "-"}
_NO_NUMBER = {"none"}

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

    def __init__(self) -> None:
        self._scores: dict[str, dict[tuple[str, str, str], Score]] = {}
        self._prompts: dict[str, str] = {}
        self._raters: set[str] = set()

    def add(self, rows: Iterable[RatingRow]) -> None:
        for row in rows:
            score = Score(row.item, row.side.lower(), row.rater, _normal(row.score), row.line)
            self._note_item(score, row.prompt_id or row.prompt)
            if score.rater not in self._raters:
                self._raters.add(_checked("rater", score.rater, score, self._raters, MAX_RATERS))
            if (name := row.criterion or "score") not in self._scores:
                self._scores[_checked("criterion", name, score, self._scores, MAX_CRITERIA)] = {}
            earlier = self._scores[name].setdefault(score[:3], score)
            if earlier.value == score.value or score.value in _MISSING:
                continue
            if earlier.value not in _MISSING:
                raise invalid(
                    f"line {score.line}: {shown(score.rater)} gave the item {shown(score.item)} "
                    f"another {name} on line {earlier.line}; keep one of the two"
                )
            self._scores[name][score[:3]] = score

    def sheet(self) -> Sheet:
        if "score" in self._scores and len(self._scores) > 1:
            line = next(iter(self._scores["score"].values())).line
            raise invalid(f"line {line}: the criterion is empty or `score`, beside named ones")
        columns = {name: _column(name, list(s.values())) for name, s in self._scores.items()}
        return Sheet(columns, self._prompts)

    def _note_item(self, score: Score, prompt: str) -> None:
        if score.side not in ("", "a", "b"):
            raise invalid(f"line {score.line}: side must be a or b; got {shown(score.side)}")
        if (known := self._prompts.get(score.item)) is None:
            _checked("item", score.item, score)
        if known and prompt and known != prompt:
            raise invalid(
                f"line {score.line}: the item {shown(score.item)} has another prompt further up; "
                "give each output its own item"
            )
        self._prompts[score.item] = known or prompt


def _checked(kind: str, name: str, score: Score, known: Sized = (), most: int = 1) -> str:
    if not 0 < len(name) <= MAX_NAME_LENGTH:
        rule = f"must have 1 to {MAX_NAME_LENGTH} characters"
        raise invalid(f"line {score.line}: {kind} {rule}; got {shown(name)}")
    if len(known) >= most:
        raise invalid(f"line {score.line}: a table may have {most} values of {kind}")
    return name


def _column(name: str, scores: list[Score]) -> Column:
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
