"""Has queries made: by the scorer, and for the generated arm, by the engine in between."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from grpc import StatusCode

from steerline.errors import SteerlineError, unable
from steerline.naming import full_name
from steerline.v1.generation_pb2 import (
    PRIORITY_BATCH,
    PRIORITY_LIVE,
    GenerateRequest,
    GenerateResponse,
    ListModelsRequest,
)
from steerline.v1.queries_pb2 import (
    QUERY_ARM_EXTRACTIVE,
    CatalogueItem,
    ItemQueries,
    QueryGenerator,
)
from steerline.v1.scorer_pb2 import QueryDraft, ScorerTask, SuggestTask
from steerline_server.generators import NO_WORKER, Generator, require_generator
from steerline_server.jobs.allowance import Allowance
from steerline_server.queries.batching import Batcher
from steerline_server.queries.recipes import Recipe, completed
from steerline_server.scoring.host import Scorer
from steerline_server.store.database import Store

MOST_QUERIES = 5
"""So many are stored for an item, and a request may ask for no more."""


class QueryMaker:
    def __init__(
        self, scorer: Scorer, generator: Generator | None, jobs: Allowance, live: Allowance
    ) -> None:
        self._scorer = scorer
        self._batcher = Batcher(scorer)
        self._generator = generator
        self._jobs = jobs
        # A title takes several requests, so a few callers could overflow an engine's queue.
        self._live = live
        # By their weights' digests, as last listed.
        self._models: dict[str, str] = {}

    @property
    def chunks_in_flight(self) -> int:
        # Beside those with the scorer, one is with the engine and one is being saved.
        return self._scorer.width + 2

    async def model_for(self, recipe: Recipe) -> str:
        """The served model that its writer runs on, if it has a writer. Raises if none is."""
        if (model := await self.find_model(recipe)) is None:
            base = recipe.controllers["writer"].card.base.name
            raise unable(
                f"the generated arm needs --model {base}, beside any other models, "
                "on the server, a worker or a dashboard with no address"
            )
        return model

    async def find_model(self, recipe: Recipe) -> str | None:
        """As `model_for`, but None where only other models are served."""
        if not (writer := recipe.controllers.get("writer")):
            return ""
        if (digest := writer.card.base.weights_digest) not in self._models:
            listing = await require_generator(self._generator).ListModels(ListModelsRequest())
            if not listing.models:
                raise SteerlineError(StatusCode.UNAVAILABLE, NO_WORKER)
            self._models = {model.weights_digest: model.name for model in listing.models[::-1]}
        return self._models.get(digest)

    async def make(
        self, recipe: Recipe, items: Sequence[CatalogueItem], n: int = MOST_QUERIES, *, live: bool
    ) -> Sequence[ItemQueries]:
        shared = _task_for(recipe, n)
        if not (model := await self.model_for(recipe)):
            return await self._batcher.ask("suggest", shared, items, live=live)
        drafts: Sequence[QueryDraft] = await self._batcher.ask("draft", shared, items, live=live)
        answers = [asyncio.create_task(self._answer(each, model, live)) for each in drafts]
        try:
            refusals = await asyncio.gather(*answers)
        finally:
            for answer in answers:
                answer.cancel()
        made = await self._batcher.ask("suggest", shared, items, drafts, live=live)
        for each, refusal in zip(made, refusals, strict=True):
            if refusal and not each.queries:
                each.error = each.error or refusal
        return made

    async def close(self) -> None:
        await self._batcher.close()

    async def _answer(self, draft: QueryDraft, model: str, live: bool) -> str:
        """Adds the engine's replies to the draft. Returns why it refused the title, if it did."""
        for request in draft.requests:
            request.model, request.priority = model, PRIORITY_LIVE if live else PRIORITY_BATCH
        replies = await asyncio.gather(*(self._generate(each, live) for each in draft.requests))
        draft.replies.extend(GenerateResponse() if isinstance(r, str) else r for r in replies)
        return next((reply for reply in replies if isinstance(reply, str)), "")

    async def _generate(self, request: GenerateRequest, live: bool) -> GenerateResponse | str:
        try:
            async with self._live if live else self._jobs:
                return await require_generator(self._generator).Generate(request)
        except SteerlineError as error:
            if not error.message.startswith("prompt: "):
                # The model may have gone, or come back under another name.
                self._models.clear()
                raise
            return error.message.replace("prompt", "title", 1)


async def load_tagger(store: Store, scorer: Scorer) -> None:
    """The one that ships, by a task with no items. A fault will show again at the first title."""
    with suppress(SteerlineError):
        task = _task_for(await completed(store, QueryGenerator(arm=QUERY_ARM_EXTRACTIVE)), 1)
        await scorer.call(ScorerTask(suggest=task, files=task.digests.values()))


def _task_for(recipe: Recipe, n: int) -> SuggestTask:
    digests = {full_name(each): each.digest for each in recipe.controllers.values()}
    return SuggestTask(generator=recipe.generator, digests=digests, n=n)
