"""Serves a scoring process to a cluster."""

from collections.abc import AsyncGenerator

from steerline.v1.cluster_pb2 import Announcement
from steerline.v1.scorer_pb2 import ScorerTask
from steerline_evaluators.config import ScoringConfig
from steerline_server.scoring.choosing import Metrics
from steerline_server.scoring.cluster import SCORE, abilities_of
from steerline_server.scoring.host import ScorerHost
from steerline_workers.cluster.fetching import from_gateway
from steerline_workers.cluster.tasks import offer

# Each gateway keeps only a few chunks of each job or call out.
_MAX_WAITING = 1000


class ScoringWork:
    def __init__(self, config: ScoringConfig, threads: int | None) -> None:
        self.host = ScorerHost(config, threads, from_gateway)
        self._scorers = {name: each.model_dump_json() for name, each in config.scorers.items()}
        abilities = abilities_of([metric.name for metric in Metrics(config).describe()], config)
        # The process does one task at a time, so the next is left for an idle worker.
        self.offers = [offer(SCORE, abilities, slots=1, max_waiting=_MAX_WAITING)]
        self.offers[0].open = True

    def describe(self, announcement: Announcement) -> None:
        announcement.worker.scores = True
        announcement.scorers.update(self._scorers)

    async def handle(self, task_id: str, body: bytes) -> AsyncGenerator[bytes, None]:
        yield (await self.host.call(ScorerTask.FromString(body))).SerializeToString()
