"""QueryService's calls that start jobs."""

from functools import partial

from steerline.errors import invalid, prefixed, unable
from steerline.v1.jobs_pb2 import Job
from steerline.v1.queries_pb2 import QueryGenerator
from steerline.v1.query_service_pb2 import (
    PrecomputeQueriesRequest,
    QueryTrainingPlan,
    TrainQueriesRequest,
)
from steerline.v1.training_pb2 import Training
from steerline.wording import unknown
from steerline_server.controllers.bases import Bases
from steerline_server.controllers.training_host import Trainer
from steerline_server.jobs.runner import Runner
from steerline_server.queries import recipes
from steerline_server.queries.making import QueryMaker
from steerline_server.services.common import digest_of
from steerline_server.store import catalogues, query_trainings, suggestions
from steerline_server.store.database import Store
from steerline_server.store.requests import once
from steerline_workers.queries.defaults import BASES
from steerline_workers.training.plan import completed

# The index counts percent.
_INDEX_STEPS = 100
_FOR_CLICKS = ("model", "value_model", "steps", "value_steps", "seed")


class QueryJobCalls:
    def __init__(
        self, store: Store, maker: QueryMaker, trainer: Trainer, bases: Bases, runner: Runner
    ) -> None:
        self._store = store
        self._maker = maker
        self._trainer = trainer
        self._bases = bases
        self._runner = runner

    async def TrainQueries(self, request: TrainQueriesRequest) -> Job:
        catalogue = await self._store.read(catalogues.get, request.catalogue)
        if not catalogue.item_count:
            raise unable(f"{catalogue.name} has no items")
        given = QueryGenerator(catalogue=catalogue.name, tagger=request.tagger or None)
        kept = await recipes.completed(self._store, given)
        kept.generator.ClearField("index")
        stages = [self._stage("query_index", "image_model", request, _INDEX_STEPS)]
        if catalogue.head_count and not request.index_only:
            stages.append(self._stage("query_writer", "model", request, request.steps))
            stages.append(self._stage("query_value", "value_model", request, request.value_steps))
        else:
            why = (
                "with index_only" if request.index_only else f"since {catalogue.name} has no clicks"
            )
            for field, _ in request.ListFields():
                if field.name in _FOR_CLICKS:
                    raise invalid(f"{field.name}: has no effect {why}")
        tagger = kept.controllers["tagger"].digest
        plan = QueryTrainingPlan(generator=kept.generator, stages=stages, tagger_digest=tagger)
        return await self._start(request, partial(query_trainings.create, plan=plan))

    async def PrecomputeQueries(self, request: PrecomputeQueriesRequest) -> Job:
        catalogue = await self._store.read(catalogues.get, request.catalogue)
        own = {each.variant.name: each.variant for each in catalogue.variants}
        for name in set(request.variants).difference(own):
            raise invalid(f"variants: {unknown('generator', name, own)}")
        names = request.variants or [
            each.variant.name for each in catalogue.variants if each.latest
        ]
        if not names:
            raise suggestions.untrained(catalogue.name)
        totals = {}
        # The quickest first.
        for variant in sorted((own[name] for name in names), key=lambda each: each.queries.arm):
            await self._maker.model_for(await recipes.recipe_of(self._store, variant.queries))
            totals[variant.name] = await self._store.read(suggestions.count_lacking, variant.number)
        create = partial(suggestions.create_job, catalogue=catalogue.name, totals=totals)
        return await self._start(request, create)

    def _stage(self, kind: str, field: str, request: TrainQueriesRequest, steps: int) -> Training:
        with prefixed(kind.replace("_", " ")):
            model = self._bases.find(getattr(request, field) or BASES[kind])
        self._trainer.require(model)
        given = Training(model=model, steps=steps or None, seed=request.seed)
        getattr(given, kind).SetInParent()
        return completed(given)

    async def _start(
        self, request: TrainQueriesRequest | PrecomputeQueriesRequest, create: partial[Job]
    ) -> Job:
        digest = digest_of(request.DESCRIPTOR.name, [request])
        job = await self._store.write(once, request.request_id, digest, Job, create)
        self._runner.ask(job)
        return job
