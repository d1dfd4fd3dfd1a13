"""ExperimentService's calls that plan and analyse."""

import asyncio
import math
from collections.abc import AsyncIterator
from datetime import UTC, datetime

from sqlalchemy import Connection

from steerline.errors import invalid, unable
from steerline.uploads import MAX_COUNT_ROWS
from steerline.v1.experiment_analysis_pb2 import (
    AnalyzeCountsRequest,
    AnalyzeExperimentRequest,
    ExperimentAnalysis,
    PlanExperimentRequest,
    PlanExperimentResponse,
    UserCounts,
)
from steerline.v1.experiments_pb2 import ExperimentPhase
from steerline_evaluators.stats.experiment import analyze, control_position, primary_rate
from steerline_evaluators.stats.planning import Baseline, plan
from steerline_evaluators.stats.splitting import shares
from steerline_evaluators.stats.user_sums import Sums, Tally
from steerline_evaluators.stats.verdicts import FEWEST_CLICKS, FEWEST_DAYS
from steerline_server.services.counts import CountTable
from steerline_server.services.uploads import Upload
from steerline_server.store import experiments, lookup, running_sums
from steerline_server.store.database import Store
from steerline_server.store.experiment_schema import experiments as experiment_table

_DAY_SECONDS = 86_400


class AnalysisCalls:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def AnalyzeExperiment(self, request: AnalyzeExperimentRequest) -> ExperimentAnalysis:
        return await self._store.read(_analyze, request.experiment, request.phase)

    async def AnalyzeCounts(
        self, requests: AsyncIterator[AnalyzeCountsRequest]
    ) -> ExperimentAnalysis:
        upload = Upload[UserCounts](requests, "rows", MAX_COUNT_ROWS)
        first = await upload.first()
        table = CountTable(first.design)
        async for rows in upload.chunks():
            table.add(rows)
        return await asyncio.to_thread(table.analyze, first.fixed_horizon)

    async def PlanExperiment(self, request: PlanExperimentRequest) -> PlanExperimentResponse:
        weights = request.weights or [1.0, 1.0]
        if len(weights) < 2:
            raise invalid("weights: there must be two or more; got 1")
        if request.HasField("like"):
            baseline = _baseline(await self._store.read(_analyze, request.like, 0))
        else:
            baseline = Baseline.of_ctr(request.ctr)
        found = plan(baseline, request.min_lift, weights, request.power)
        if found.users >= 2**53:
            raise invalid("min_lift: no number of users would show so small a lift")
        reply = PlanExperimentResponse(**found._asdict())
        reply.arm_users.extend(math.ceil(found.users * share) for share in shares(weights))
        reply.users = sum(reply.arm_users)
        if request.HasField("users_per_day"):
            reply.days = max(FEWEST_DAYS, math.ceil(reply.users / request.users_per_day))
        return reply


def _analyze(db: Connection, name: str, number: int) -> ExperimentAnalysis:
    """Phase 0 is the last."""
    experiment, row = experiments.get(db, name), lookup.require(db, experiment_table, name)
    if number > len(experiment.phases):
        raise invalid(f"phase: must be from 1 to {len(experiment.phases)}; got {number}")
    phase = experiment.phases[number - 1]
    tally = running_sums.read(db, experiments.phase_rows(db, row)[number - 1].id)
    analysis = analyze(
        phase.design,
        tally,
        days=_whole_days(phase, tally),
        orphan_clicks=row.orphan_clicks,
        off_arms=phase.off_arms,
    )
    analysis.experiment, analysis.phase, analysis.simulated = name, phase.number, row.simulated
    return analysis


def _whole_days(phase: ExperimentPhase, tally: Tally) -> int:
    """Days with traffic, but no more than have passed: seven dates can be five days and a bit."""
    if not (days := {place.day for place in tally}):
        return 0
    launch = phase.start_time.seconds
    start = launch if launch // _DAY_SECONDS == min(days) else min(days) * _DAY_SECONDS
    return max(0, min(len(days), int(datetime.now(UTC).timestamp() - start) // _DAY_SECONDS))


def _baseline(analysis: ExperimentAnalysis) -> Baseline:
    control = analysis.arms[control_position(analysis.design)]
    sums = Sums(*(getattr(control.sums, name) for name in Sums._fields))
    rate = primary_rate(analysis.design, sums)
    if not (rate and rate.variance and sums.clicks >= FEWEST_CLICKS):
        raise unable(
            f"like: the control of {analysis.experiment} needs {FEWEST_CLICKS} clicks, from users "
            f"who differ; it has {sums.clicks}"
        )
    return Baseline(rate.value, rate.variance * rate.users, sums.clicks / sums.users)
