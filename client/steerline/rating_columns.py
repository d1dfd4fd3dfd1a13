"""Which columns make a rating, a rubric or a check item."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from steerline.columns import read_rows
from steerline.errors import invalid
from steerline.rating import spelled
from steerline.requests import build
from steerline.rows import Row
from steerline.tables import Table
from steerline.v1.agreement_pb2 import RatingRow
from steerline.v1.rubrics_pb2 import Answer, Criterion, CriterionKind, Material, Point
from steerline.v1.studies_pb2 import CheckItem
from steerline.wording import unknown

Rows = Table | Iterable[Mapping[str, object]]
RatingRows = Table | Iterable[Mapping[str, object] | RatingRow]

_NAMES = ("rater", "item", "criterion", "prompt_id", "side", "variant", "variant_b")
_TEXTS = ("prompt", "text", "text_b")
_MAX_DESIGN_ROWS = 100_000
_KINDS = ("scale", "category", "preference")
_NUMERIC = re.compile(r"[+-]?[.,]?\d[\d.,]*([eE][+-]?\d+)?", re.ASCII)


def read_ratings(given: RatingRows, *, with_texts: bool) -> Iterator[RatingRow]:
    """Agreement needs each row's item, and no text but the prompt."""
    texts = _TEXTS if with_texts else _TEXTS[:1]

    def convert(row: Row) -> RatingRow:
        fields: dict[str, Any] = {"score": _score(row, "score"), "line": row.line}
        for name, cell in row.cells.items():
            if name in texts and isinstance(cell, str):
                fields[name] = cell or None
            elif name in _NAMES or name in texts:
                fields[name] = row.id(name) if name in ("item", "prompt_id") else row.key(name)
        if "score" not in row.cells:
            raise invalid("score is missing; a skip has an empty one, or null")
        # An export with its history also has the ratings that were amended or withdrawn.
        if "replaced" in row.cells and row.flag("replaced"):
            fields["score"] = None
        if "simulated" in row.cells:
            fields["simulated"] = row.flag("simulated")
        return build(RatingRow, **fields)

    return read_rows(given, RatingRow, ("score", *_NAMES, *_TEXTS), convert, 2 if with_texts else 3)


def read_rubric(given: Rows) -> list[Criterion]:
    """A row is one point. A criterion's kind and question stand in any of its rows."""
    columns = ("criterion", "value", "description", "kind", "question")
    criteria: dict[str, Criterion] = {}
    for part in read_rows(given, Criterion, columns, _point, 3, most=_MAX_DESIGN_ROWS):
        criteria.setdefault(part.name, Criterion()).MergeFrom(part)
    for criterion in criteria.values():
        criterion.kind = criterion.kind or CriterionKind.Value("CRITERION_KIND_SCALE")
    return list(criteria.values())


def read_checks(given: Rows) -> list[CheckItem]:
    """A row is one answer that passes. Rows with the same texts are one item."""
    columns = ("text", "criterion", "score", "side", "text_b", "prompt", "source", "target_label")
    checks: dict[bytes, CheckItem] = {}
    for part in read_rows(given, CheckItem, columns, _check, 3, most=_MAX_DESIGN_ROWS):
        key = part.material.SerializeToString()
        checks.setdefault(key, CheckItem(material=part.material)).expected.extend(part.expected)
    return list(checks.values())


def _score(row: Row, column: str) -> str | None:
    cell = row.cells.get(column)
    if isinstance(cell, str):
        cell = cell.strip()
        if cell.isdigit() or not _NUMERIC.fullmatch(cell):
            return cell or None
    elif isinstance(cell, bool):
        return str(cell).lower()
    number = row.number(column)
    return None if number is None else spelled(number)


def _point(row: Row) -> Criterion:
    name, kind = row.text("criterion").strip(), (row.optional_text("kind") or "").strip().lower()
    if kind and kind not in _KINDS:
        raise invalid(unknown("kind", kind, _KINDS))
    if not (value := _score(row, "value")):
        raise invalid("value is empty")
    return build(
        Criterion,
        name=name,
        kind=f"CRITERION_KIND_{kind.upper()}" if kind else None,
        question=_by_language(row, "question"),
        points=[build(Point, value=value, description=_by_language(row, "description"))],
    )


def _by_language(row: Row, column: str) -> dict[str, str]:
    """`question` is English, and `question_zh` Chinese."""
    return {
        name.removeprefix(column).lstrip("_") or "en": text
        for name in row.cells
        if name.partition("_")[0] == column and (text := row.optional_text(name))
    }


def _check(row: Row) -> CheckItem:
    texts = [row.text("text"), *filter(None, [row.optional_text("text_b")])]
    about = {name: row.optional_text(name) or None for name in ("prompt", "source")}
    about["target_label"] = row.key("target_label")
    criterion = row.key("criterion") or row.absent("criterion")
    answer = build(Answer, criterion=criterion, side=row.key("side"), value=_score(row, "score"))
    return CheckItem(material=build(Material, texts=texts, **about), expected=[answer])
