"""JobService."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import suppress

from steerline.evaluator import is_unfinished
from steerline.v1.jobs_pb2 import (
    JOB_STATE_SUCCEEDED,
    CancelJobRequest,
    GetJobRequest,
    Job,
    ListJobsRequest,
    ListJobsResponse,
    ResumeJobRequest,
    WatchJobRequest,
)
from steerline_server.jobs.runner import Runner
from steerline_server.services.common import page_of, token_for
from steerline_server.store import jobs
from steerline_server.store.database import Store

# Only the database can tell of what another process does to a job.
_WATCH_SECONDS = 0.5


class JobService:
    def __init__(self, store: Store, runner: Runner) -> None:
        self._store = store
        self._runner = runner

    async def GetJob(self, request: GetJobRequest) -> Job:
        return await self._store.read(jobs.get, request.name)

    async def ListJobs(self, request: ListJobsRequest) -> ListJobsResponse:
        found, following = await self._store.read(jobs.page_of, page_of(request), request.kind)
        return ListJobsResponse(jobs=found, next_page_token=token_for(following))

    async def WatchJob(self, request: WatchJobRequest) -> AsyncGenerator[Job, None]:
        sent = None
        while True:
            changed = self._runner.next_change(request.name)
            if (job := await self._store.read(jobs.get, request.name)) != sent:
                yield (sent := job)
            if not is_unfinished(job):
                return
            with suppress(TimeoutError):
                await asyncio.wait_for(changed.wait(), _WATCH_SECONDS)

    async def CancelJob(self, request: CancelJobRequest) -> Job:
        job = await self._store.write(jobs.cancel, request.name)
        self._runner.drop(job)
        return job

    async def ResumeJob(self, request: ResumeJobRequest) -> Job:
        job = await self._store.read(jobs.get, request.name)
        if job.state != JOB_STATE_SUCCEEDED:
            await self._runner.steps(job)
            job = await self._store.write(jobs.resume, request.name)
            self._runner.ask(job)
        return job
