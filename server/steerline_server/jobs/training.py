"""The job of a training. Its chunks are what the trainer reports, in order."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from functools import partial
from typing import Any, NamedTuple

from sqlalchemy import Connection

from steerline.errors import SteerlineError
from steerline.v1.controllers_pb2 import Controller, ControllerCard
from steerline.v1.jobs_pb2 import Job
from steerline.v1.trainer_pb2 import TrainerTask
from steerline_server.controllers.bases import Bases
from steerline_server.controllers.drafts import drafting
from steerline_server.controllers.registry import described
from steerline_server.controllers.training_host import Interrupted, Trainer
from steerline_server.jobs.base import Progress, Step
from steerline_server.jobs.patience import RETRY_SECONDS, is_passing
from steerline_server.store import jobs, trainings
from steerline_server.store.database import Store, StoreUnavailable

# With no checkpoint between them.
_MOST_INTERRUPTIONS = 3


class TrainingJobs:
    def __init__(
        self, store: Store, trainer: Trainer, bases: Bases, checkpoint_seconds: float
    ) -> None:
        self._step = partial(Training, store, trainer, checkpoint_seconds)
        self._store = store
        self._bases = bases

    async def __call__(self, job: Job) -> list[Step[Any, Any]]:
        if task := await self._store.read(trainings.next_task, job):
            self._bases.find(task.card.training.model)
        return [self._step(job)]


class Chunk(NamedTuple):
    step: int | None
    """None where the job has come no further."""
    write: Callable[[Connection], None] = lambda db: None


class Training:
    name: str = trainings.STEP
    # So each chunk is saved before the next is read.
    in_flight = 1

    def __init__(self, store: Store, trainer: Trainer, checkpoint_seconds: float, job: Job) -> None:
        self._store = store
        self._trainer = trainer
        self._checkpoint_seconds = checkpoint_seconds
        self._job = job

    async def chunks(self) -> AsyncGenerator[Chunk, None]:
        pauses, stopped_after = iter(RETRY_SECONDS), list[str]()
        while task := await self._store.read(self._next_task):
            if stopped_after.count(task.checkpoint) == _MOST_INTERRUPTIONS:
                raise Interrupted
            task.checkpoint_seconds = self._checkpoint_seconds
            yield Chunk(None, partial(jobs.queue, job=self._job))
            try:
                async with aclosing(self._attempt(task)) as chunks:
                    async for chunk in chunks:
                        if chunk.step is not None:
                            pauses = iter(RETRY_SECONDS)
                        yield chunk
            except Interrupted:
                stopped_after.append(task.checkpoint)
            except SteerlineError as error:
                may_pass = is_passing(error) and not isinstance(error, StoreUnavailable)
                if not (may_pass and (seconds := next(pauses, 0))):
                    raise
                await asyncio.sleep(seconds)

    async def work(self, chunk: Chunk) -> None:
        """The trainer has done it."""

    def save(self, db: Connection, chunk: Chunk, outcome: None) -> Progress:
        chunk.write(db)
        if chunk.step is None:
            return Progress(0)
        # After a stop, this goes back to the checkpoint's step.
        return Progress(chunk.step - jobs.done_count(db, self._job, self.name))

    def _next_task(self, db: Connection) -> TrainerTask | None:
        return trainings.next_task(db, self._job)

    def _finish(self, db: Connection, controller: Controller, blob_id: int) -> None:
        trainings.finish(db, self._job, controller, blob_id)

    async def _attempt(self, task: TrainerTask) -> AsyncGenerator[Chunk, None]:
        job, card = self._job, ControllerCard()
        async with aclosing(self._trainer.run(task)) as reports:
            async for report in reports:
                step, kind = report.step, report.WhichOneof("report")
                if not kind:
                    yield Chunk(None)
                    continue
                if kind == "progress":
                    card = report.progress
                    yield Chunk(step, partial(trainings.note_card, job=job, card=card))
                    continue
                async with drafting(self._store) as file:
                    while not (part := getattr(report, kind)).last:
                        await file.add(part.data)
                        report = await anext(reports)
                    await file.add(part.data)
                    await file.complete()
                    if kind == "checkpoint":
                        write = partial(trainings.add_checkpoint, job=job, step=step)
                    else:
                        made = described(job.subject, card, file.digest, file.size)
                        write = partial(self._finish, controller=made)
                    yield Chunk(step, partial(write, blob_id=file.id))
