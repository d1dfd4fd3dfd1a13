"""The built-in criteria, and the rules for an analyst's own."""

import re
import tomllib
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import cache
from importlib.resources import files

from steerline.errors import invalid, prefixed
from steerline.rating import SIDES, spelled
from steerline.v1.rubrics_pb2 import (
    CRITERION_KIND_PREFERENCE,
    CRITERION_KIND_SCALE,
    Criterion,
    CriterionKind,
    Point,
)
from steerline.wording import shown, unknown

CHOICES = (*SIDES, "both", "neither")
NEED_ATTRIBUTE = ("attribute_match", "attribute_preference")

_LANGUAGES = ("en", "zh")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.ASCII)


@cache
def built_in() -> dict[str, Criterion]:
    def translations(texts: list[str]) -> dict[str, str]:
        return dict(zip(_LANGUAGES, texts, strict=True))

    rubrics = tomllib.loads((files(__package__) / "rubrics.toml").read_text("utf-8"))
    return {
        name: Criterion(
            name=name,
            kind=CriterionKind.Value(f"CRITERION_KIND_{rubric['kind'].upper()}"),
            question=translations(rubric["question"]),
            points=[
                Point(value=value, description=translations(texts))
                for value, texts in rubric["points"].items()
            ],
        )
        for name, rubric in rubrics.items()
    }


def folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).strip().casefold()


def normal(score: str) -> str:
    """One spelling for each number, and one case for each label."""
    score = folded(score)
    return spelled(float(score)) if is_number(score) else score


def is_number(score: str) -> bool:
    return bool(_NUMBER.fullmatch(score)) and abs(float(score)) < 2**53


def complete(criteria: Sequence[Criterion]) -> None:
    """Fills in those that name a built-in one, and checks the others."""
    name, count = Counter(criterion.name for criterion in criteria).most_common(1)[0]
    if count > 1:
        raise invalid(f"criteria: {shown(name)} is given twice")
    for criterion in criteria:
        if criterion.kind or criterion.question or criterion.points:
            with prefixed(f"criterion {shown(criterion.name)}"):
                _check(criterion)
        elif criterion.name in built_in():
            criterion.CopyFrom(built_in()[criterion.name])
        else:
            raise invalid(f"criteria: {unknown('rubric', criterion.name, built_in())}")


def _check(criterion: Criterion) -> None:
    if not (criterion.kind and any(criterion.question.values())):
        raise invalid("needs a kind and a question")
    for point in criterion.points:
        point.value = normal(point.value)
    values = [point.value for point in criterion.points]
    if len(values) < 2 or len(set(values)) < len(values) or "" in values:
        raise invalid(f"needs two or more points, each with its own value; got {shown(values)}")
    if criterion.kind == CRITERION_KIND_SCALE and not all(map(is_number, values)):
        raise invalid(
            f"a scale has numbers, and labels need the kind category; got {shown(values)}"
        )
    if criterion.kind == CRITERION_KIND_PREFERENCE and not {*SIDES} <= {*values} <= {*CHOICES}:
        raise invalid(f"a preference has a and b, and may have both and neither; got {values}")
