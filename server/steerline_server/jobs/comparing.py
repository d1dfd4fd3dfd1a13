"""A run's last step: each variant's values, and its differences from the baseline."""

from collections.abc import AsyncGenerator, Sequence
from typing import NamedTuple

from sqlalchemy import Connection

from steerline.v1.metrics_pb2 import Result
from steerline.v1.scorer_pb2 import ScorerTask
from steerline_server.jobs.base import Progress
from steerline_server.jobs.patience import patiently
from steerline_server.scoring.scoring import Scoring
from steerline_server.store import runs, scores
from steerline_server.store.database import Store
from steerline_server.store.runs import Plan


class Chunk(NamedTuple):
    metric: int
    variant: int
    task: ScorerTask


class Comparing:
    name = runs.COMPARE
    # A chunk holds the statistics of two whole variants.
    in_flight = 1

    def __init__(self, store: Store, plan: Plan, scoring: Scoring) -> None:
        self._store = store
        self._plan = plan
        self._scoring = scoring

    async def chunks(self) -> AsyncGenerator[Chunk, None]:
        done = await self._store.read(scores.compared, self._plan)
        for metric in range(len(self._plan.metrics)):
            for variant in range(len(self._plan.entries)):
                if (metric, variant) not in done:
                    yield await self._store.read(self._gather, metric, variant)

    async def work(self, chunk: Chunk) -> Sequence[Result]:
        metric = self._plan.metrics[chunk.metric]
        results = await patiently(lambda: self._scoring.summarize(metric, chunk.task))
        for result in results:
            result.variant = self._plan.entries[chunk.variant].variant.name
        return results

    def save(self, db: Connection, chunk: Chunk, outcome: Sequence[Result]) -> Progress:
        scores.add_results(db, self._plan, chunk.metric, chunk.variant, outcome)
        return Progress(1)

    def _gather(self, db: Connection, metric: int, variant: int) -> Chunk:
        plan, task = self._plan, ScorerTask()
        scores.read_into(db, task.summarize.variant, plan, metric, variant)
        if variant != plan.baseline:
            scores.read_into(db, task.summarize.baseline, plan, metric, plan.baseline)
            task.summarize.comparisons = len(plan.entries) - 1
        return Chunk(metric, variant, task)
