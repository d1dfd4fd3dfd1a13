"""Makes and stores the queries of items that a lookup has missed."""

import asyncio
import contextvars
import logging
from collections.abc import Collection, Sequence
from itertools import islice

from steerline.errors import SteerlineError
from steerline.v1.queries_pb2 import ItemQueries
from steerline_server.queries.batching import MOST_ITEMS
from steerline_server.queries.making import QueryMaker
from steerline_server.queries.recipes import recipe_of
from steerline_server.store import items, suggestions, variants
from steerline_server.store.database import Store

logger = logging.getLogger(__name__)

# Of each variant. A miss that is dropped, or lost in a restart, comes back with the next lookup.
_MOST_WAITING = 10_000
_PAUSE_SECONDS = 5


class Filler:
    def __init__(self, store: Store, maker: QueryMaker) -> None:
        self._store = store
        self._maker = maker
        self._waiting: dict[str, dict[int, None]] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}

    async def fill(
        self, variant: str, item_ids: Collection[int], *, live: bool
    ) -> Sequence[ItemQueries]:
        stored = await self._store.read(variants.get, variant)
        recipe = await recipe_of(self._store, stored.queries)
        if not (found := await self._store.read(items.read, item_ids)):
            return []
        made = await self._maker.make(recipe, [each.item for each in found], live=live)
        await self._store.write(suggestions.save, variant, found, made)
        return made

    def queue(self, variant: str, item_id: int) -> None:
        if len(waiting := self._waiting.setdefault(variant, {})) < _MOST_WAITING:
            waiting[item_id] = None
        if variant not in self._tasks:
            # Its work is not that of the call which happened to start it.
            work = self._work_off(variant, waiting)
            self._tasks[variant] = asyncio.create_task(work, context=contextvars.Context())

    async def close(self) -> None:
        for task in (tasks := list(self._tasks.values())):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _work_off(self, variant: str, waiting: dict[int, None]) -> None:
        try:
            while batch := list(islice(waiting, MOST_ITEMS)):
                await self.fill(variant, batch, live=False)
                for item_id in batch:
                    del waiting[item_id]
        except Exception as error:
            known = isinstance(error, SteerlineError)
            reason, trace = (error, None) if known else ("an internal error", error)
            logger.warning("%s answers with fallbacks: %s", variant, reason, exc_info=trace)
            await asyncio.sleep(_PAUSE_SECONDS)
        finally:
            del self._waiting[variant], self._tasks[variant]
