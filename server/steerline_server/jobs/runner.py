"""Takes jobs from the store and works through them. Any number of processes may do so at once."""

import asyncio
import contextlib
import logging
from collections.abc import Mapping, Sequence
from typing import Any
from weakref import WeakValueDictionary

from sqlalchemy import Connection

from steerline.errors import SteerlineError, unable
from steerline.v1.jobs_pb2 import Job
from steerline_server.jobs.allowance import Allowance
from steerline_server.jobs.base import Kind, Step
from steerline_server.store import jobs
from steerline_server.store.database import Store, StoreUnavailable
from steerline_server.store.jobs import Lease, LeaseLost

logger = logging.getLogger(__name__)

# Of each kind. More than one, so that a small job does not wait for a large one.
MAX_JOBS = 4


class Runner:
    """With `takes_all`, it runs every waiting job that it can; without, those it is asked to."""

    def __init__(
        self, store: Store, kinds: Mapping[str, Kind], lease_seconds: float, *, takes_all: bool
    ) -> None:
        self._store = store
        self._kinds = kinds
        self._lease_seconds = lease_seconds
        self._takes_all = takes_all
        self._asked: set[str] = set()
        self._passed_over: set[str] = set()
        self._running: dict[Lease, asyncio.Task[None]] = {}
        self._loops: list[asyncio.Task[None]] = []
        self._news = asyncio.Event()
        self._watched: WeakValueDictionary[str, asyncio.Event] = WeakValueDictionary()

    def start(self) -> None:
        # Apart, since taking a job may wait for another server, and a lease must not.
        self._loops = self._loops or [
            asyncio.create_task(self._keep_taking()),
            asyncio.create_task(self._keep_renewing()),
        ]

    def ask(self, job: Job) -> None:
        if not self._takes_all:
            self._asked.add(job.name)
        self.start()
        self._news.set()

    async def steps(self, job: Job) -> Sequence[Step[Any, Any]]:
        """Those that are unfinished. Raises if this process cannot run them."""
        if job.kind not in self._kinds:
            raise unable(f"this release runs no job of the kind {job.kind}")
        return await self._kinds[job.kind](job)

    def next_change(self, name: str) -> asyncio.Event:
        """It is set when this process next saves or ends the job."""
        return self._watched.setdefault(name, asyncio.Event())

    def drop(self, job: Job) -> None:
        """Stops at once what the loss of its lease would stop within a second."""
        for lease, task in self._running.items():
            if str(lease.job_id) == job.name:
                task.cancel()

    async def close(self) -> None:
        leases, tasks = list(self._running), [*self._loops, *self._running.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        with contextlib.suppress(StoreUnavailable):  # Then the leases expire.
            for lease in leases:
                await self._store.write(jobs.release, lease, jobs.ACTIVE)

    @property
    def _pause(self) -> float:
        return min(1, self._lease_seconds / 4)

    async def _keep_taking(self) -> None:
        while True:
            self._news.clear()
            try:
                for job in await self._store.read(jobs.waiting):
                    if self._has_room(job) and self._wants(job):
                        await self._take(job)
            except Exception as error:
                _log("Cannot look for jobs", error)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(self._pause):
                    await self._news.wait()

    async def _keep_renewing(self) -> None:
        while True:
            await asyncio.sleep(self._pause)
            try:
                if held := dict(self._running):
                    for lease in await self._store.write(jobs.renew, held, self._lease_seconds):
                        held[lease].cancel()
            except Exception as error:
                _log("Cannot renew the jobs' leases", error)

    def _has_room(self, job: Job) -> bool:
        return sum(task.get_name() == job.kind for task in self._running.values()) < MAX_JOBS

    def _wants(self, job: Job) -> bool:
        running = any(str(lease.job_id) == job.name for lease in self._running)
        return not running and (self._takes_all or job.name in self._asked)

    async def _take(self, job: Job) -> None:
        try:
            steps = await self.steps(job)
        except SteerlineError as error:
            if job.name not in self._passed_over:
                logger.warning("Job %s waits: %s", job.name, error)
                self._passed_over.add(job.name)
            return
        if lease := await self._store.write(jobs.claim, job.name, self._lease_seconds):
            task = self._running[lease] = asyncio.create_task(
                self._run(lease, steps), name=job.kind
            )
            task.add_done_callback(lambda _: self._forget(lease))

    def _forget(self, lease: Lease) -> None:
        del self._running[lease]
        self._news.set()
        self._tell_watchers(lease)

    def _tell_watchers(self, lease: Lease) -> None:
        if changed := self._watched.pop(str(lease.job_id), None):
            changed.set()

    async def _run(self, lease: Lease, steps: Sequence[Step[Any, Any]]) -> None:
        try:
            try:
                for step in steps:
                    await self._run_step(lease, step)
            except (LeaseLost, StoreUnavailable):
                raise
            except Exception as error:
                await self._store.write(jobs.release, lease, jobs.FAILED, _reason(error, lease))
            else:
                await self._store.write(jobs.release, lease, jobs.SUCCEEDED)
        except LeaseLost:
            pass
        except StoreUnavailable as error:
            _log(f"Job {lease.job_id} will go on when its lease has expired", error)

    async def _run_step(self, lease: Lease, step: Step[Any, Any]) -> None:
        def save(db: Connection, chunk: object, outcome: object) -> None:
            jobs.hold(db, lease)
            jobs.advance(db, lease, step.name, *step.save(db, chunk, outcome))

        async def finish(chunk: object) -> None:
            await self._store.write(save, chunk, await step.work(chunk))
            self._tell_watchers(lease)
            room.leave()

        room = Allowance(lambda: step.in_flight)
        try:
            async with asyncio.TaskGroup() as group, contextlib.aclosing(step.chunks()) as chunks:
                await room.enter()
                async for chunk in chunks:
                    group.create_task(finish(chunk))
                    await room.enter()
        except ExceptionGroup as errors:
            raise _first(errors) from None


def _first(error: Exception) -> Exception:
    return _first(error.exceptions[0]) if isinstance(error, ExceptionGroup) else error


def _reason(error: Exception, lease: Lease) -> str:
    if isinstance(error, SteerlineError):
        return error.message
    _log(f"Job {lease.job_id} failed", error)
    return f"an internal error ({type(error).__name__}); the server's log has more"


def _log(what: str, error: Exception) -> None:
    if isinstance(error, SteerlineError):
        logger.error("%s: %s", what, error)
    else:
        # Its message may quote a user's text.
        logger.error("%s", what, exc_info=error)
