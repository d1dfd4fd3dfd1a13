"""Prompt sets and their prompts."""

from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import Connection, insert, select

from steerline.v1.prompts_pb2 import Prompt, PromptSet
from steerline_server.store import lookup
from steerline_server.store.bulk import insert_all
from steerline_server.store.lookup import Page, Record, among
from steerline_server.store.schema import prompt_sets, prompts


def create(db: Connection, about: PromptSet, digest: bytes, given: Iterable[Prompt]) -> PromptSet:
    """Stores the set, unless the same one is there."""
    if row := lookup.find(db, prompt_sets, name := about.name):
        if row.digest != digest:
            raise lookup.taken(prompt_sets, name)
        return _to_message(row)
    facts = {"prompt_count": about.prompt_count, "fields": list(about.fields)}
    values = {"name": name, "digest": digest, **facts}
    row = db.execute(insert(prompt_sets).values(values).returning(prompt_sets)).one()
    insert_all(db, prompts, (_to_row(row.id, *numbered) for numbered in enumerate(given)))
    return _to_message(row)


def get(db: Connection, name: str) -> PromptSet:
    return _to_message(lookup.require(db, prompt_sets, name))


def page_of(db: Connection, page: Page) -> tuple[list[PromptSet], int | None]:
    rows, following = lookup.newest_first(db, prompt_sets, page)
    return list(map(_to_message, rows)), following


def page_of_prompts(db: Connection, name: str, page: Page) -> tuple[list[Prompt], int | None]:
    row = lookup.require(db, prompt_sets, name)
    positions = range(page.start or 0, row.prompt_count)[: page.size]
    following = positions.stop if positions.stop < row.prompt_count else None
    return list(prompts_at(db, row.id, positions).values()), following


def prompts_at(db: Connection, set_id: int, positions: Sequence[int]) -> dict[int, Prompt]:
    query = select(prompts).where(
        prompts.c.prompt_set_id == set_id, among(prompts.c.position, positions)
    )
    return {row.position: _to_prompt(row) for row in db.execute(query.order_by(prompts.c.position))}


def _to_message(row: Record) -> PromptSet:
    return PromptSet(
        name=row.name, prompt_count=row.prompt_count, fields=row.fields, create_time=row.create_time
    )


def _to_row(set_id: int, position: int, prompt: Prompt) -> dict[str, Any]:
    return {
        "prompt_set_id": set_id,
        "position": position,
        "key": prompt.id,
        "text": prompt.text,
        "reference_texts": list(prompt.references),
        "source": prompt.source,
        "required_words": list(prompt.required_words),
        "target_label": prompt.target_label,
        "attributes": dict(prompt.attributes),
    }


def _to_prompt(row: Record) -> Prompt:
    return Prompt(
        id=row.key,
        text=row.text,
        references=row.reference_texts,
        source=row.source or None,
        required_words=row.required_words,
        target_label=row.target_label or None,
        attributes=row.attributes,
    )
