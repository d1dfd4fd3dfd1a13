"""Sets of outputs: those that a run writes, and those of the references."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, func, insert, select

from steerline.v1.prompts_pb2 import Example
from steerline.v1.runs_pb2 import RunOutput
from steerline_server.store.bulk import insert_all
from steerline_server.store.lookup import Record, among
from steerline_server.store.schema import output_sets, outputs, prompts

_OUTCOME = ("text", "error", "generated_tokens", "latency")
_OPTIONAL = (*_OUTCOME, "seed", "finish_reason")


class Placed(NamedTuple):
    prompt_position: int
    output: RunOutput


def create_set(
    db: Connection, variant_id: int, prompt_set_id: int, size: int, samples: int, **values: Any
) -> Record:
    values |= {"variant_id": variant_id, "prompt_set_id": prompt_set_id, "samples": samples}
    statement = insert(output_sets).values(output_count=size, **values)
    return db.execute(statement.returning(output_sets)).one()


def add(db: Connection, set_id: int, placed: Iterable[Placed]) -> None:
    insert_all(db, outputs, (to_row(set_id, *each) for each in placed))


def add_references(db: Connection, set_id: int, prompt_set_id: int) -> None:
    query = select(prompts.c.position, prompts.c.reference_texts)
    query = query.where(prompts.c.prompt_set_id == prompt_set_id).order_by(prompts.c.position)
    absent = RunOutput(error="the prompt has no reference")
    placed = (
        Placed(position, RunOutput(text=texts[0]) if texts else absent)
        for position, texts in db.execute(query)
    )
    add(db, set_id, placed)


def count(db: Connection, set_id: int) -> int:
    query = select(func.count()).where(outputs.c.output_set_id == set_id)
    return db.execute(query).scalar_one()


def made(db: Connection, set_id: int, positions: Sequence[int]) -> set[tuple[int, int]]:
    """The prompt position and sample of each output that is stored."""
    query = select(outputs.c.prompt_position, outputs.c.sample).where(
        outputs.c.output_set_id == set_id, among(outputs.c.prompt_position, positions)
    )
    return {(position, sample) for position, sample in db.execute(query)}


def outcome(output: Example | RunOutput) -> dict[str, Any]:
    """The fields that are set, of those that both messages have."""
    return {field.name: value for field, value in output.ListFields() if field.name in _OUTCOME}


def to_message(row: Record, variant: str) -> RunOutput:
    optional = {name: getattr(row, name) for name in _OPTIONAL}
    return RunOutput(variant=variant, sample=row.sample, origin=row.origin, **optional)


def to_row(set_id: int, position: int, output: RunOutput) -> dict[str, Any]:
    given = {field.name: value for field, value in output.ListFields()}
    return {
        "output_set_id": set_id,
        "prompt_position": position,
        "sample": output.sample,
        "origin": dict(output.origin) or None,
        **{name: given.get(name) for name in _OPTIONAL},
    }
