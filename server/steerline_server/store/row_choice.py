"""Which of a run's prompts a page has, and in what order."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Select, func, or_, select

from steerline.v1.prompts_pb2 import PromptSlice
from steerline_server.store import slices
from steerline_server.store.lookup import Page
from steerline_server.store.runs import Plan
from steerline_server.store.schema import outputs, prompts, scores
from steerline_server.store.scores import of_output


class Score(NamedTuple):
    metric_position: int
    name: str


class Choice(NamedTuple):
    failed_only: bool
    search: str
    slices: Sequence[PromptSlice]
    order_by_gap: Score | None


class Chosen(NamedTuple):
    gaps: dict[int, float | None]
    """By the prompts' positions, in the page's order."""
    following: int | None
    total: int | None


def choose(db: Connection, plan: Plan, choice: Choice, page: Page) -> Chosen:
    """A page starts at a position, or if it is ordered by gap, after so many rows."""
    position, start = prompts.c.position, page.start or 0
    query: Select[Any] = select(position).where(*_conditions(plan, choice))
    if choice.order_by_gap:
        gap = _gap(plan, choice.order_by_gap).label("gap")
        query = query.add_columns(gap).order_by(gap.desc().nulls_last(), position).offset(start)
    else:
        query = query.where(position >= start).order_by(position)
    if page.start is None:
        query = query.add_columns(func.count().over().label("total"))
    rows = db.execute(query.limit(page.size + 1)).all()
    following = None
    if len(rows) > page.size:
        following = start + page.size if choice.order_by_gap else rows[-1].position
    total = (rows[0].total if rows else 0) if page.start is None else None
    gaps = {row.position: getattr(row, "gap", None) for row in rows[: page.size]}
    return Chosen(gaps, following, total)


def _conditions(plan: Plan, choice: Choice) -> Iterator[ColumnElement[bool]]:
    yield prompts.c.prompt_set_id == plan.prompt_set_id
    yield from map(slices.holds, choice.slices)
    if choice.failed_only:
        yield _outputs(plan, outputs.c.id).where(outputs.c.error.is_not(None)).exists()
    if choice.search:
        pattern = _in_any_case(choice.search)
        written = _outputs(plan, outputs.c.id).where(outputs.c.text.regexp_match(pattern))
        yield or_(prompts.c.text.regexp_match(pattern), written.exists())


def _outputs(plan: Plan, column: ColumnElement[Any]) -> Select[Any]:
    """A column of each output of the prompt that the outer query is at."""
    ours = outputs.c.output_set_id.in_([entry.output_set_id for entry in plan.entries])
    query = select(column).where(ours, outputs.c.prompt_position == prompts.c.position)
    return query.correlate(prompts)


def _gap(plan: Plan, score: Score) -> ColumnElement[float]:
    value = of_output(plan, score.metric_position, scores.c.item_values[score.name].as_float())
    means = _outputs(plan, func.avg(value).label("mean")).group_by(outputs.c.output_set_id)
    mean = means.subquery().c.mean
    return select(func.max(mean) - func.min(mean)).having(func.count(mean) > 1).scalar_subquery()


def _in_any_case(text: str) -> str:
    """A pattern. The databases' own folding of case may know only ASCII."""
    cases = ({form for form in (c, c.lower(), c.upper()) if len(form) == 1} for c in text)
    return "".join(
        f"[{''.join(sorted(forms))}]" if len(forms) > 1 else re.escape(forms.pop())
        for forms in cases
    )
