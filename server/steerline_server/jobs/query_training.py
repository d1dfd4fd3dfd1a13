"""The job that builds a catalogue's four arms: a snapshot, trainings on it, and variants."""

from collections.abc import AsyncGenerator
from functools import partial
from typing import Any

from sqlalchemy import Connection

from steerline.query_arms import ARMS
from steerline.v1.controllers_pb2 import Controller
from steerline.v1.jobs_pb2 import Job
from steerline.v1.trainer_pb2 import TrainerTask
from steerline_server.controllers.bases import Bases
from steerline_server.controllers.drafts import drafting
from steerline_server.controllers.training_host import Trainer
from steerline_server.jobs.base import OneWrite, Progress, Step
from steerline_server.jobs.training import Chunk, Training
from steerline_server.store import items, jobs, query_trainings
from steerline_server.store.database import Store
from steerline_server.store.query_trainings import SNAPSHOT, VARIANTS
from steerline_workers.hosts.wire import frame

# Each may have an image.
_ITEMS_IN_A_READ = 250
_READS_IN_A_REPORT = 20


class QueryTrainingJobs:
    def __init__(
        self, store: Store, trainer: Trainer, bases: Bases, checkpoint_seconds: float
    ) -> None:
        self._stage = partial(Stage, store, trainer, checkpoint_seconds)
        self._snapshot = partial(Snapshot, store, trainer, checkpoint_seconds)
        self._store = store
        self._bases = bases

    async def __call__(self, job: Job) -> list[Step[Any, Any]]:
        steps: list[Step[Any, Any]] = [self._snapshot(job)]
        for training in (await self._store.read(query_trainings.plan_of, job)).stages:
            self._bases.find(training.model)
            steps.append(self._stage(job, query_trainings.role_of(training)))
        return [*steps, OneWrite(VARIANTS, partial(_add_variants, job=job))]


class Snapshot(Training):
    """Copies the catalogue to a file, so that imports cannot change what a training resumes on."""

    name = SNAPSHOT

    async def chunks(self) -> AsyncGenerator[Chunk, None]:
        if not await self._store.read(query_trainings.needs_snapshot, self._job):
            return
        read = partial(items.to_learn_from, name=self._job.subject, count=_ITEMS_IN_A_READ)
        after = count = 0
        async with drafting(self._store) as file:
            while found := await self._store.read(read, after=after):
                await file.add(b"".join(frame(each.item, deterministic=True) for each in found))
                after, count = found[-1].id, count + len(found)
                if count % (_ITEMS_IN_A_READ * _READS_IN_A_REPORT) == 0:
                    yield Chunk(count)
            await file.complete()
            keep = partial(query_trainings.keep_snapshot, job=self._job, blob_id=file.id)
            yield Chunk(count, partial(keep, count=count))


class Stage(Training):
    def __init__(
        self, store: Store, trainer: Trainer, checkpoint_seconds: float, job: Job, role: str
    ) -> None:
        super().__init__(store, trainer, checkpoint_seconds, job)
        self.name = role

    def _next_task(self, db: Connection) -> TrainerTask | None:
        return query_trainings.next_task(db, self._job, self.name)

    def _finish(self, db: Connection, controller: Controller, blob_id: int) -> None:
        query_trainings.finish_stage(db, self._job, controller, blob_id)


def _add_variants(db: Connection, job: Job) -> Progress:
    query_trainings.add_variants(db, job)
    return Progress(len(ARMS) - jobs.done_count(db, job, VARIANTS))
