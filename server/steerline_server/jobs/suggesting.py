"""A run's first step for a query generator, to which a prompt is an item's title."""

import asyncio
from collections.abc import AsyncGenerator

from grpc import StatusCode
from sqlalchemy import Connection

from steerline.errors import SteerlineError
from steerline.query_arms import FROM_THE_LOG, parse_types
from steerline.v1.prompts_pb2 import Prompt
from steerline.v1.queries_pb2 import CatalogueItem, ItemQueries
from steerline.v1.runs_pb2 import RunOutput
from steerline_server.gateway.validation import check_message
from steerline_server.jobs.base import Progress
from steerline_server.jobs.patience import patiently
from steerline_server.queries.batching import MOST_ITEMS
from steerline_server.queries.making import MOST_QUERIES, QueryMaker
from steerline_server.queries.recipes import Recipe
from steerline_server.store import items, outputs, runs
from steerline_server.store.database import Store
from steerline_server.store.outputs import Placed
from steerline_server.store.runs import Entry, Plan, Unwritten

Chunk = tuple[list[Unwritten], dict[int, tuple[Prompt, CatalogueItem]]]


class Suggesting:
    """A prompt's samples are its queries, in order. Where it has none, the text is empty."""

    name = runs.GENERATE

    def __init__(
        self, store: Store, plan: Plan, entry: Entry, maker: QueryMaker, recipe: Recipe
    ) -> None:
        self._store = store
        self._plan = plan
        self._entry = entry
        self._maker = maker
        self._recipe = recipe

    @property
    def in_flight(self) -> int:
        return self._maker.chunks_in_flight

    async def chunks(self) -> AsyncGenerator[Chunk, None]:
        for positions in self._plan.windows(MOST_ITEMS):
            if (chunk := await self._store.read(self._missing, positions))[0]:
                yield chunk

    async def work(self, chunk: Chunk) -> list[Placed]:
        unwritten, given = chunk
        async with asyncio.TaskGroup() as group:
            made = {at: group.create_task(self._make(*each)) for at, each in given.items()}
        return [Placed(at, _output(made[at].result(), sample)) for at, sample, _ in unwritten]

    def save(self, db: Connection, chunk: Chunk, outcome: list[Placed]) -> Progress:
        outputs.add(db, self._entry.output_set_id, outcome)
        return Progress(len(outcome), sum(placed.output.HasField("error") for placed in outcome))

    def _missing(self, db: Connection, positions: range) -> Chunk:
        unwritten = runs.unwritten(db, self._plan, self._entry, positions)
        prompts = {position: prompt for position, _, prompt in unwritten}
        return unwritten, {at: (prompt, self._item(db, prompt)) for at, prompt in prompts.items()}

    def _item(self, db: Connection, prompt: Prompt) -> CatalogueItem:
        """A prompt's id may be only its position, so the title must match too."""
        catalogue = self._recipe.generator.catalogue
        known = catalogue and items.titled(db, catalogue, prompt.id, prompt.text)
        return known or CatalogueItem(title=prompt.text, category=prompt.attributes.get("category"))

    async def _make(self, prompt: Prompt, item: CatalogueItem) -> ItemQueries:
        recipe, count = self._recipe, max(MOST_QUERIES, self._plan.samples)
        if not recipe.generator.types and recipe.generator.arm not in FROM_THE_LOG:
            recipe = recipe.with_types(parse_types(prompt.target_label))
        try:
            check_message(item)
            check_message(recipe.generator)
            return (await patiently(lambda: self._maker.make(recipe, [item], count, live=False)))[0]
        except SteerlineError as error:
            if error.code != StatusCode.INVALID_ARGUMENT:
                raise
            return ItemQueries(error=error.message)


def _output(made: ItemQueries, sample: int) -> RunOutput:
    if made.error:
        return RunOutput(sample=sample, error=made.error)
    text = made.queries[sample].text if sample < len(made.queries) and not made.fallback else ""
    return RunOutput(sample=sample, text=text)
