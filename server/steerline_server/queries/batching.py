"""Lets callers who ask the same generator at once share one task of the scorer."""

import asyncio
from collections import deque
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from steerline.v1.queries_pb2 import CatalogueItem
from steerline.v1.scorer_pb2 import QueryDraft, ScorerTask, SuggestTask
from steerline_server.scoring.host import Scorer

# A live call waits for the tasks that are before it, so each must be short.
MOST_ITEMS = 32

Stage = Literal["draft", "suggest"]


class _Part(NamedTuple):
    items: Sequence[CatalogueItem]
    drafts: Sequence[QueryDraft]
    answer: asyncio.Future[Sequence[Any]]


class _Line(NamedTuple):
    waiting: deque[_Part]
    drains: set[asyncio.Task[None]]


class Batcher:
    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer
        self._lines: dict[object, _Line] = {}

    async def ask(
        self,
        stage: Stage,
        shared: SuggestTask,
        items: Sequence[CatalogueItem],
        drafts: Sequence[QueryDraft] = (),
        *,
        live: bool,
    ) -> Sequence[Any]:
        """A draft or the queries of each item. `shared` is all of the task but its items."""
        key = stage, live, shared.SerializeToString(deterministic=True)
        line = self._lines.setdefault(key, _Line(deque(), set()))
        line.waiting.append(part := _Part(items, drafts, asyncio.Future()))
        if len(line.drains) < self._scorer.width:
            line.drains.add(asyncio.create_task(self._drain(key, stage, shared)))
        return await part.answer

    async def close(self) -> None:
        drains = [task for line in self._lines.values() for task in line.drains]
        for task in drains:
            task.cancel()
        await asyncio.gather(*drains, return_exceptions=True)

    async def _drain(self, key: object, stage: Stage, shared: SuggestTask) -> None:
        line = self._lines[key]
        while parts := _take(line.waiting):
            try:
                answers = await self._call(stage, shared, parts)
            except Exception as error:
                for part in parts:
                    if not part.answer.done():
                        part.answer.set_exception(error)
                continue
            for part in parts:
                own, answers = answers[: len(part.items)], answers[len(part.items) :]
                if not part.answer.done():
                    part.answer.set_result(own)
        line.drains.discard(asyncio.current_task())
        if not line.drains:
            del self._lines[key]

    async def _call(self, stage: Stage, shared: SuggestTask, parts: list[_Part]) -> Sequence[Any]:
        task = ScorerTask(files=sorted(shared.digests.values()))
        own: SuggestTask = getattr(task, stage)
        own.CopyFrom(shared)
        for part in parts:
            own.items.extend(part.items)
            own.drafts.extend(part.drafts)
        reply = await self._scorer.call(task)
        return reply.drafts if stage == "draft" else reply.suggestions


def _take(waiting: deque[_Part]) -> list[_Part]:
    """Those whose callers have left are dropped."""
    parts, count = list[_Part](), 0
    while waiting and (not parts or count + len(waiting[0].items) <= MOST_ITEMS):
        if not (part := waiting.popleft()).answer.done():
            parts.append(part)
            count += len(part.items)
    return parts
