"""The evaluator's calls on runs."""

import secrets
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from google.protobuf.empty_pb2 import Empty
from sqlalchemy import Connection

from steerline.errors import invalid, unable
from steerline.v1.runs_pb2 import (
    CreateRunRequest,
    DeleteRunRequest,
    GetRunRequest,
    ListRunRowsRequest,
    ListRunRowsResponse,
    ListRunsRequest,
    ListRunsResponse,
    Run,
)
from steerline.wording import unknown
from steerline_server.generators import Generator, require_able, require_generator
from steerline_server.jobs.runner import Runner
from steerline_server.queries.making import QueryMaker
from steerline_server.queries.recipes import recipe_of
from steerline_server.scoring.scoring import Scoring
from steerline_server.services.common import check_name, digest_of, page_of, token_for
from steerline_server.store import deleting, prompt_sets, run_rows, runs, variants
from steerline_server.store.database import Store
from steerline_server.store.requests import once
from steerline_server.store.row_choice import Choice, Score

MAX_VARIANTS = 64


class RunCalls:
    def __init__(
        self,
        store: Store,
        generator: Generator | None,
        maker: QueryMaker,
        scoring: Scoring,
        runner: Runner,
    ) -> None:
        self._maker = maker
        self._store = store
        self._generator = generator
        self._scoring = scoring
        self._runner = runner

    async def CreateRun(self, request: CreateRunRequest) -> Run:
        digest = digest_of("run", [request])
        request.name = request.name or f"run-{secrets.token_hex(3)}"
        check_name("name", request.name)
        new = [await self._store.read(variants.get, name) for name in request.variants]
        if request.base_run:
            base = await self._build_on(request)
            new = [variant for variant in new if variant not in base.variants]
        if not 0 < len(request.variants) <= MAX_VARIANTS:
            raise invalid(f"variants: must have 1 to {MAX_VARIANTS}; got {len(request.variants)}")
        request.baseline = request.baseline or request.variants[0]
        if request.baseline not in request.variants:
            raise invalid(f"baseline: {unknown('variant', request.baseline, request.variants)}")
        fields = {"prompt", *(await self._store.read(prompt_sets.get, request.prompt_set)).fields}
        suggesters = [variant for variant in new if variant.HasField("queries")]
        if writers := [variant for variant in new if variant.HasField("generation")]:
            if self._generator or not request.validate_only:
                await require_able(require_generator(self._generator), writers)
            fields |= {"latency", "tokens"}
        elif not request.base_run and request.HasField("seed"):
            raise invalid("seed: has no effect, because no variant draws at random")
        elif not request.base_run and request.HasField("samples") and not suggesters:
            raise invalid("samples: has no effect, because no variant generates")
        for variant in suggesters if self._generator or not request.validate_only else ():
            await self._maker.model_for(await recipe_of(self._store, variant.queries))
        offered = self._scoring.metrics
        metrics = await self._scoring.choose(request.metrics or offered.suited(fields))
        create = partial(runs.create, request=request, metrics=metrics)
        if request.validate_only:
            return await self._store.write(_rehearse, create)
        run = await self._store.write(once, request.request_id, digest, Run, create)
        self._runner.ask(run.job)
        return run

    async def GetRun(self, request: GetRunRequest) -> Run:
        return await self._store.read(runs.get, request.name)

    async def ListRuns(self, request: ListRunsRequest) -> ListRunsResponse:
        found, following = await self._store.read(runs.page_of, page_of(request))
        return ListRunsResponse(runs=found, next_page_token=token_for(following))

    async def ListRunRows(self, request: ListRunRowsRequest) -> ListRunRowsResponse:
        plan = await self._store.read(runs.plan, request.run)
        names = [entry.variant.name for entry in plan.entries]
        for name in set(request.variants).difference(names):
            raise invalid(f"variants: {unknown('variant', name, names)}")
        if request.variants:
            kept = [entry for entry in plan.entries if entry.variant.name in request.variants]
            plan = replace(plan, entries=kept)
        gap = self._find_score(plan, request.order_by_gap) if request.order_by_gap else None
        choice = Choice(request.failed_only, request.search, request.slices, gap)
        found, following, total = await self._store.read(
            run_rows.page_of, plan, choice, page_of(request)
        )
        return ListRunRowsResponse(
            rows=found, next_page_token=token_for(following), total_size=total
        )

    async def DeleteRun(self, request: DeleteRunRequest) -> Empty:
        await self._store.write(deleting.delete_run, request.name)
        return Empty()

    def _find_score(self, plan: runs.Plan, name: str) -> Score:
        offered = {metric.name: metric.scores for metric in self._scoring.metrics.describe()}
        scores = {
            score.name + metric.suffix: Score(position, score.name)
            for position, metric in enumerate(plan.metrics)
            for score in offered.get(metric.name, ())
        }
        if name not in scores:
            raise invalid(f"order_by_gap: {unknown('score', name, scores)}")
        return scores[name]

    async def _build_on(self, request: CreateRunRequest) -> Run:
        """Fills in the request from its base run, which it returns."""
        if request.HasField("seed") or request.HasField("samples"):
            raise invalid("samples and seed: must be unset, because the base run fixes them")
        base = await self._store.read(runs.get, request.base_run)
        if any(s.name == runs.GENERATE and s.done_count < s.total_count for s in base.job.steps):
            raise unable(
                f"the run {base.name} has outputs to write; let job {base.job.name} finish"
            )
        request.prompt_set, request.samples, request.seed = base.prompt_set, base.samples, base.seed
        request.variants[:] = dict.fromkeys([*(v.name for v in base.variants), *request.variants])
        request.baseline = request.baseline or base.baseline
        request.metrics[:] = list(request.metrics or base.metrics)
        return base


def _rehearse(db: Connection, create: Callable[[Connection], Run]) -> Run:
    run = create(db)
    db.rollback()
    run.ClearField("job")
    return run
