"""ExperimentService's calls for live traffic: assignment and events."""

from collections.abc import AsyncGenerator

from steerline.v1.events_pb2 import (
    ExportEventsRequest,
    ExportEventsResponse,
    ReportEventsRequest,
    ReportEventsResponse,
)
from steerline.v1.experiments_pb2 import ArmAssignment, AssignArmRequest
from steerline_server.store import events, experiments
from steerline_server.store.database import Store
from steerline_server.store.experiment_schema import clicks, impressions


class EventCalls:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def AssignArm(self, request: AssignArmRequest) -> ArmAssignment:
        # Nothing is cached, so an arm that another process has switched off is off here too.
        return await self._store.read(experiments.assign, request.experiment, request.user_id)

    async def ReportEvents(self, request: ReportEventsRequest) -> ReportEventsResponse:
        transact = self._store.read if request.validate_only else self._store.write
        return await transact(events.record, request)

    async def ExportEvents(
        self, request: ExportEventsRequest
    ) -> AsyncGenerator[ExportEventsResponse, None]:
        for table in (impressions, clicks):
            last_id = ""
            while True:
                page = await self._store.read(events.page_of, request.experiment, table, last_id)
                if not (found := page.impressions or page.clicks):
                    break
                last_id = found[-1].id
                yield page
