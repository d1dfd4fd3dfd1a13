"""`client.experiments`: launching A/B tests, assigning users, reporting events, and analysis.

A design is an `ExperimentDesign` or a dictionary of its fields. Rows are a `Table`, dictionaries
with its columns, or messages.
"""

from collections.abc import AsyncGenerator, Iterator, Mapping, Sequence
from contextlib import aclosing
from typing import TYPE_CHECKING, Any

from google.protobuf.empty_pb2 import Empty

from steerline.blocking import NeverSuspending, blocking, iterating
from steerline.errors import unable
from steerline.experiment_columns import Counts, Events, read_counts, read_events
from steerline.requests import build
from steerline.service import ServiceClient
from steerline.uploads import MAX_ROW_BYTES, upload
from steerline.v1.events_pb2 import (
    Click,
    ExportEventsRequest,
    ExportEventsResponse,
    Impression,
    ReportEventsRequest,
    ReportEventsResponse,
)
from steerline.v1.experiment_analysis_pb2 import (
    AnalyzeCountsRequest,
    ExperimentAnalysis,
    PlanExperimentResponse,
)
from steerline.v1.experiments_pb2 import (
    ArmAssignment,
    AssignArmRequest,
    Experiment,
    ExperimentDesign,
    ListExperimentsResponse,
)

if TYPE_CHECKING:
    from steerline.client import Client

Design = ExperimentDesign | Mapping[str, Any]

BATCH_EVENTS = 10_000


class AsyncExperiments(ServiceClient):
    async def plan(
        self,
        *,
        ctr: float | None = None,
        like: str | None = None,
        min_lift: float | None = None,
        weights: Sequence[float] = (),
        power: float | None = None,
        users_per_day: float | None = None,
    ) -> PlanExperimentResponse:
        """From the control's expected `ctr`, or from the experiment that `like` names."""
        return await self._ask(
            "PlanExperiment",
            PlanExperimentResponse,
            ctr=ctr,
            like=like,
            min_lift=min_lift,
            weights=weights,
            power=power,
            users_per_day=users_per_day,
        )

    async def create(
        self,
        name: str,
        design: Design,
        *,
        description: str | None = None,
        simulated: bool = False,
        request_id: str | None = None,
    ) -> Experiment:
        return await self._ask(
            "CreateExperiment",
            Experiment,
            name=name,
            design=_design(design),
            description=description,
            simulated=simulated,
            request_id=request_id,
        )

    async def get(self, name: str) -> Experiment:
        return await self._ask("GetExperiment", Experiment, name=name)

    def list(self) -> AsyncGenerator[Experiment, None]:
        return self._list("ListExperiments", ListExperimentsResponse)

    async def start_phase(
        self, name: str, design: Design, *, request_id: str | None = None
    ) -> Experiment:
        fields = {"experiment": name, "design": _design(design), "request_id": request_id}
        return await self._ask("StartPhase", Experiment, **fields)

    async def switch_arm(self, name: str, arm: str, *, on: bool) -> Experiment:
        return await self._ask("SwitchArm", Experiment, experiment=name, arm=arm, on=on)

    async def end(self, name: str, *, keep: str | None = None) -> Experiment:
        """From now on every user gets the arm `keep`, or the control."""
        return await self._ask("EndExperiment", Experiment, name=name, kept_arm=keep)

    async def delete(self, name: str, *, force: bool = False) -> None:
        await self._ask("DeleteExperiment", Empty, name=name, force=force)

    async def assign(
        self, name: str, user_id: str, *, timeout: float | None = None
    ) -> ArmAssignment:
        request = build(AssignArmRequest, experiment=name, user_id=user_id)
        return await self._client.call("AssignArm", request, ArmAssignment, timeout)

    async def report(
        self,
        name: str,
        events: Events,
        *,
        validate_only: bool = False,
        timeout: float | None = None,
    ) -> ReportEventsResponse:
        """Any number of events, in batches that each get `timeout`. It is safe to repeat."""
        total = ReportEventsResponse(
            stored_count=0, duplicate_count=0, earlier_phase_count=0, after_end_count=0
        )
        for batch in _batches(name, events, validate_only):
            reply = await self._client.call("ReportEvents", batch, ReportEventsResponse, timeout)
            for field, count in reply.ListFields():
                setattr(total, field.name, getattr(total, field.name) + count)
        return total

    async def list_events(self, name: str) -> AsyncGenerator[Impression | Click, None]:
        request = build(ExportEventsRequest, experiment=name)
        pages = self._client.replies("ExportEvents", request, ExportEventsResponse)
        async with aclosing(pages):
            async for page in pages:
                for impression in page.impressions:
                    yield impression
                for click in page.clicks:
                    yield click

    async def analyze(self, name: str, *, phase: int | None = None) -> ExperimentAnalysis:
        fields = {"experiment": name, "phase": phase}
        return await self._ask("AnalyzeExperiment", ExperimentAnalysis, **fields)

    async def analyze_counts(
        self, counts: Counts, design: Design | None = None, *, fixed_horizon: bool = False
    ) -> ExperimentAnalysis:
        """Analyses rows of user, arm, impressions and clicks, and stores nothing."""
        first = AnalyzeCountsRequest(design=_design(design or {}), fixed_horizon=fixed_horizon)
        with upload(first, "rows", read_counts(counts)) as messages:
            return await self._client.call("AnalyzeCounts", messages, ExperimentAnalysis)


class Experiments:
    """`AsyncExperiments`' methods, for the sync client."""

    def __init__(self, client: "Client") -> None:
        self.coroutines = AsyncExperiments(NeverSuspending(client))

    plan = blocking(AsyncExperiments.plan)
    create = blocking(AsyncExperiments.create)
    get = blocking(AsyncExperiments.get)
    list = iterating(AsyncExperiments.list)
    start_phase = blocking(AsyncExperiments.start_phase)
    switch_arm = blocking(AsyncExperiments.switch_arm)
    end = blocking(AsyncExperiments.end)
    delete = blocking(AsyncExperiments.delete)
    assign = blocking(AsyncExperiments.assign)
    report = blocking(AsyncExperiments.report)
    list_events = iterating(AsyncExperiments.list_events)
    analyze = blocking(AsyncExperiments.analyze)
    analyze_counts = blocking(AsyncExperiments.analyze_counts)


def require_variant(experiment: str, assignment: ArmAssignment) -> str:
    if not assignment.variant:
        raise unable(
            f"this user gets the arm {assignment.served_arm} of {experiment}, an external system; "
            "AssignArm tells which users to send there"
        )
    return assignment.variant


def _design(given: Design) -> ExperimentDesign:
    return given if isinstance(given, ExperimentDesign) else build(ExperimentDesign, **given)


def _batches(name: str, events: Events, validate_only: bool) -> Iterator[ReportEventsRequest]:
    def empty() -> ReportEventsRequest:
        return build(ReportEventsRequest, experiment=name, validate_only=validate_only)

    batch, count, size = empty(), 0, 0
    for event in read_events(events):
        event_size = event.ByteSize()
        if count == BATCH_EVENTS or size + event_size > MAX_ROW_BYTES:
            yield batch
            batch, count, size = empty(), 0, 0
        if isinstance(event, Click):
            batch.clicks.append(event)
        else:
            batch.impressions.append(event)
        count, size = count + 1, size + event_size
    yield batch
