"""The job of a run: generate, measure, compare."""

from typing import Any

from steerline.v1.jobs_pb2 import Job
from steerline_server.generators import Generator, require_able, require_generator
from steerline_server.jobs.allowance import Allowance
from steerline_server.jobs.base import Step
from steerline_server.jobs.comparing import Comparing
from steerline_server.jobs.generating import Generating
from steerline_server.jobs.measuring import Measuring
from steerline_server.jobs.suggesting import Suggesting
from steerline_server.queries.making import QueryMaker
from steerline_server.queries.recipes import recipe_of
from steerline_server.scoring.scoring import Scoring
from steerline_server.store import runs
from steerline_server.store.database import Store


class RunJobs:
    def __init__(
        self,
        store: Store,
        generator: Generator | None,
        maker: QueryMaker,
        scoring: Scoring,
        allowance: Allowance,
    ) -> None:
        self._maker = maker
        self._store = store
        self._generator = generator
        self._scoring = scoring
        self._allowance = allowance

    async def __call__(self, job: Job) -> list[Step[Any, Any]]:
        plan = await self._store.read(runs.plan, job.subject)
        for metric in plan.metrics:
            self._scoring.metrics.restore(metric)
        steps: list[Step[Any, Any]] = [
            Measuring(self._store, plan, self._scoring),
            Comparing(self._store, plan, self._scoring),
        ]
        unfinished = await self._store.read(runs.unfinished_entries, plan)
        for entry in (each for each in unfinished if each.variant.HasField("queries")):
            recipe = await recipe_of(self._store, entry.variant.queries)
            await self._maker.model_for(recipe)
            steps.insert(0, Suggesting(self._store, plan, entry, self._maker, recipe))
        if writers := [each for each in unfinished if each.variant.HasField("generation")]:
            generator = require_generator(self._generator)
            models = await require_able(generator, [entry.variant for entry in writers])
            steps.insert(
                0, Generating(self._store, plan, writers, generator, models, self._allowance)
            )
        # It loads while the texts are written.
        await self._scoring.host.start()
        return steps
