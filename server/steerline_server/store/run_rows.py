"""Reads a run's outputs beside their prompts."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, select

from steerline.v1.prompts_pb2 import Prompt
from steerline.v1.runs_pb2 import RunOutput, RunRow
from steerline_server.store import outputs as output_sets
from steerline_server.store import prompt_sets
from steerline_server.store.lookup import Page, among
from steerline_server.store.row_choice import Choice, choose
from steerline_server.store.runs import Entry, Plan
from steerline_server.store.schema import outputs, scores
from steerline_server.store.scores import of_output

_MOST_OUTPUTS_IN_A_PAGE = 2000


class Stored(NamedTuple):
    id: int
    prompt_position: int
    prompt: Prompt
    entry: Entry
    output: RunOutput


def page_of(
    db: Connection, plan: Plan, choice: Choice, page: Page
) -> tuple[list[RunRow], int | None, int | None]:
    """The rows, where the next page starts, and on the first page, how many rows there are."""
    size = min(page.size, max(1, _MOST_OUTPUTS_IN_A_PAGE // plan.widest_row))
    gaps, following, total = choose(db, plan, choice, page._replace(size=size))
    wanted = [outputs.c.error.is_not(None)] if choice.failed_only else []
    prompts = prompt_sets.prompts_at(db, plan.prompt_set_id, list(gaps))
    found = _outputs(db, plan, prompts, list(gaps), *wanted)
    _add_scores(db, plan, {stored.id: stored.output for stored in found})
    rows = {position: RunRow(prompt=prompts[position], gap=gap) for position, gap in gaps.items()}
    for stored in found:
        rows[stored.prompt_position].outputs.append(stored.output)
    return list(rows.values()), following, total


def unmeasured(db: Connection, plan: Plan, positions: range) -> list[Stored]:
    """An output gets the scores of all metrics at once, so the first metric speaks for them."""
    unscored = of_output(plan, 0, scores.c.output_id).is_(None)
    prompts = prompt_sets.prompts_at(db, plan.prompt_set_id, positions)
    return _outputs(db, plan, prompts, positions, unscored)


def _outputs(
    db: Connection,
    plan: Plan,
    prompts: dict[int, Prompt],
    positions: Sequence[int],
    *conditions: ColumnElement[bool],
) -> list[Stored]:
    """By prompt, then variant, then sample."""
    query = select(outputs).where(among(outputs.c.prompt_position, positions), *conditions)
    query = query.order_by(outputs.c.prompt_position, outputs.c.sample)
    found = []
    for entry in plan.entries:
        for row in db.execute(query.where(outputs.c.output_set_id == entry.output_set_id)):
            position, output = row.prompt_position, output_sets.to_message(row, entry.variant.name)
            found.append(Stored(row.id, position, prompts[position], entry, output))
    return sorted(found, key=lambda stored: stored.prompt_position)


def _add_scores(db: Connection, plan: Plan, by_id: dict[int, RunOutput]) -> None:
    query = select(scores.c.output_id, scores.c.reason, scores.c.item_values)
    query = query.where(scores.c.run_id == plan.id, scores.c.output_id.in_(by_id))
    for position, metric in enumerate(plan.metrics):
        for output_id, reason, values in db.execute(query.filter_by(metric_position=position)):
            output = by_id[output_id]
            for name, value in values.items():
                output.scores[name + metric.suffix] = value
            if reason:
                output.undefined[metric.spec] = reason
