"""Serves training processes to a cluster."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing

from steerline.errors import unable
from steerline.v1.cluster_pb2 import Announcement
from steerline.v1.trainer_pb2 import TrainerTask
from steerline_evaluators.config import BUILT_IN_SCORERS
from steerline_server.controllers.training_cluster import ability_for
from steerline_server.controllers.training_host import CONVERT, TRAIN, TrainerHost
from steerline_server.settings import WorkerSettings
from steerline_workers.cluster.fetching import from_gateway
from steerline_workers.cluster.tasks import offer
from steerline_workers.queries.defaults import BASES

_MAX_WAITING = 100


class TrainingWork:
    def __init__(self, settings: WorkerSettings, models: Sequence[str]) -> None:
        self._host = TrainerHost(settings, from_gateway)
        scorers = settings.scoring(models).scorers
        self._scorers = {name: each.model_dump_json() for name, each in scorers.items()}
        self._bases = {*models, *(each.path for each in (BUILT_IN_SCORERS | scorers).values())}
        self._bases.update(BASES.values())
        self.offers = [
            offer(kind, map(ability_for, self._bases), slots=1, max_waiting=_MAX_WAITING)
            for kind in (TRAIN, CONVERT)
        ]
        for each in self.offers:
            each.open = True

    def describe(self, announcement: Announcement) -> None:
        announcement.scorers.update(self._scorers)

    async def handle(self, task_id: str, body: bytes) -> AsyncGenerator[bytes, None]:
        task = TrainerTask.FromString(body)
        if task.card.training.model not in self._bases:
            raise unable("this worker is not configured with the task's base model")
        async with aclosing(self._host.run(task)) as reports:
            async for report in reports:
                yield report.SerializeToString()
