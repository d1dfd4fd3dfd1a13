"""ControllerService's calls on trainings."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from functools import partial

from google.protobuf.empty_pb2 import Empty

from steerline.errors import invalid
from steerline.v1.controller_service_pb2 import (
    DeleteTrainingRequest,
    GetTrainingRequest,
    TrainingState,
    TrainRequest,
)
from steerline.v1.jobs_pb2 import Job
from steerline.v1.training_pb2 import TrainingExample
from steerline_server.controllers.bases import Bases
from steerline_server.controllers.drafts import drafting
from steerline_server.controllers.training_host import Trainer
from steerline_server.jobs.runner import Runner
from steerline_server.services.common import check_name, digest_of
from steerline_server.services.uploads import Upload
from steerline_server.store import query_trainings, trainings
from steerline_server.store.database import Store
from steerline_server.store.requests import once
from steerline_workers.hosts.wire import frame
from steerline_workers.training.plan import completed, first_card


class TrainingCalls:
    def __init__(self, store: Store, trainer: Trainer, bases: Bases, runner: Runner) -> None:
        self._store = store
        self._trainer = trainer
        self._bases = bases
        self._runner = runner

    async def Train(self, requests: AsyncIterator[TrainRequest]) -> Job:
        upload = Upload[TrainingExample](requests, "examples")
        first: TrainRequest = await upload.first()
        check_name("name", first.name)
        if not first.HasField("training"):
            raise invalid("training: is required")
        training = completed(first.training)
        training.model = self._bases.find(training.model)
        self._trainer.require(training.model)
        async with upload.whole() as rows:
            examples = await asyncio.to_thread(list, rows)
        card = await asyncio.to_thread(first_card, training, examples)
        card.data.name, card.data.terms = first.data_name, first.data_terms
        card.command = first.command
        async with drafting(self._store) as file:
            await file.add(await asyncio.to_thread(_framed, examples))
            await file.complete()
            digest = digest_of(f"training {first.name} {file.digest}", [card])
            create = partial(trainings.create, name=first.name, card=card, examples_id=file.id)
            job = await self._store.write(once, first.request_id, digest, Job, create)
        self._runner.ask(job)
        return job

    async def GetTraining(self, request: GetTrainingRequest) -> TrainingState:
        state = await self._store.read(trainings.get, request.job)
        stages = (await self._store.read(query_trainings.plan_of, state.job)).stages
        state.models.extend(each.model for each in stages or [state.card.training])
        return state

    async def DeleteTraining(self, request: DeleteTrainingRequest) -> Empty:
        await self._store.write(trainings.remove, request.job)
        return Empty()


def _framed(examples: Sequence[TrainingExample]) -> bytes:
    return b"".join(frame(example, deterministic=True) for example in examples)
