"""The job that stores queries for a catalogue's items. It has a step for each variant."""

from collections.abc import AsyncGenerator, Sequence
from functools import partial
from typing import Any

from sqlalchemy import Connection

from steerline.v1.jobs_pb2 import Job
from steerline.v1.queries_pb2 import ItemQueries
from steerline.v1.variants_pb2 import Variant
from steerline_server.jobs.base import OneWrite, Progress, Step
from steerline_server.jobs.patience import patiently
from steerline_server.queries.batching import MOST_ITEMS
from steerline_server.queries.making import QueryMaker
from steerline_server.queries.recipes import Recipe, recipe_of
from steerline_server.store import catalogues, items, jobs, suggestions, variants
from steerline_server.store.database import Store
from steerline_server.store.items import Stored


class PrecomputeJobs:
    def __init__(self, store: Store, maker: QueryMaker) -> None:
        self._store = store
        self._maker = maker

    async def __call__(self, job: Job) -> list[Step[Any, Any]]:
        steps: list[Step[Any, Any]] = []
        for step in job.steps:
            variant = await self._store.read(variants.get, step.name)
            recipe = await recipe_of(self._store, variant.queries)
            await self._maker.model_for(recipe)
            steps.append(Precomputing(self._store, self._maker, variant, recipe))
            steps.append(OneWrite(variant.name, partial(_close, job=job, variant=variant)))
        return steps


class Precomputing:
    def __init__(self, store: Store, maker: QueryMaker, variant: Variant, recipe: Recipe) -> None:
        self.name = variant.name
        self._store = store
        self._maker = maker
        self._variant_id = variant.number
        self._recipe = recipe

    @property
    def in_flight(self) -> int:
        return self._maker.chunks_in_flight

    async def chunks(self) -> AsyncGenerator[list[Stored], None]:
        after = 0
        while chunk := await self._store.read(self._next, after):
            after = chunk[-1].id
            yield chunk

    async def work(self, chunk: list[Stored]) -> Sequence[ItemQueries]:
        given = [each.item for each in chunk]
        return await patiently(lambda: self._maker.make(self._recipe, given, live=False))

    def save(self, db: Connection, chunk: list[Stored], outcome: Sequence[ItemQueries]) -> Progress:
        suggestions.save(db, self.name, chunk, outcome)
        return Progress(len(chunk), sum(bool(each.error) for each in outcome))

    def _next(self, db: Connection, after: int) -> list[Stored]:
        return items.read(db, suggestions.lacking(db, self._variant_id, after, MOST_ITEMS))


def _close(db: Connection, job: Job, variant: Variant) -> Progress:
    catalogues.mark_precomputed(db, variant.number)
    # Imports and lookups may have changed how much there was to do.
    jobs.set_total(db, job, variant.name, jobs.done_count(db, job, variant.name))
    return Progress(0)
