"""Where a gateway's work is done: in its own child processes, or on a cluster's workers."""

import socket
from collections.abc import Callable
from importlib.metadata import version
from typing import Protocol

from steerline.errors import invalid
from steerline.v1.generation_pb2 import PRIORITY_BATCH, GenerateRequest
from steerline.v1.workers_pb2 import (
    WORKER_STATE_SERVING,
    WORKER_STATE_UNHEALTHY,
    ListWorkersRequest,
    ListWorkersResponse,
    Worker,
)
from steerline.wording import unknown
from steerline_server.controllers.training_host import Trainer, TrainerHost
from steerline_server.gateway.limits import LocalMeter, Meter
from steerline_server.jobs.allowance import LiveTraffic
from steerline_server.scoring.host import Scorer, ScorerHost
from steerline_server.settings import Settings
from steerline_workers.hosts.base import Host
from steerline_workers.hosts.local import LocalHost
from steerline_workers.hosts.supply import Source


class Backend(Protocol):
    @property
    def host(self) -> Host: ...

    @property
    def scorer(self) -> Scorer: ...

    @property
    def trainer(self) -> Trainer: ...

    @property
    def meter(self) -> Meter: ...

    @property
    def generates(self) -> bool: ...

    @property
    def default_model(self) -> str: ...

    async def start(self, on_health: Callable[[bool], None]) -> None:
        """`on_health` hears whether requests can be generated."""

    def accept(self, request: GenerateRequest) -> None:
        """Fills in the model of a request that is about to run, or refuses it."""

    def job_requests(self) -> float:
        """How many generation requests the jobs of this gateway may have in flight now."""

    def live_requests(self) -> float:
        """About how many live ones fit in the engines' queues."""

    async def ListWorkers(self, request: ListWorkersRequest) -> ListWorkersResponse: ...

    async def close(self) -> None: ...


def choose_backend(settings: Settings, files: Source) -> Backend:
    if not settings.broker:
        return Embedded(settings, files)
    # Importing Redis's client would slow the start of every command.
    from steerline_server.gateway.cluster import Cluster

    return Cluster(settings, files)


class Embedded:
    def __init__(self, settings: Settings, files: Source) -> None:
        self.host = LocalHost(settings, files)
        self.scorer = ScorerHost(settings.scoring(settings.models), settings.threads, files)
        self.trainer = TrainerHost(settings, files)
        self.meter = LocalMeter()
        self.generates = settings.only != "evaluator"
        self.default_model = settings.models[0]
        self._settings = settings
        self._traffic = LiveTraffic()
        self._worker = Worker(
            name=socket.gethostname(),
            state=WORKER_STATE_SERVING,
            host="local" if self.generates else None,
            scores=settings.only != "generation",
        )

    async def start(self, on_health: Callable[[bool], None]) -> None:
        def note_health(is_healthy: bool) -> None:
            self._worker.state = WORKER_STATE_SERVING if is_healthy else WORKER_STATE_UNHEALTHY
            on_health(is_healthy)

        self._worker.start_time.GetCurrentTime()
        if self.generates:
            await self.host.start(note_health)

    def accept(self, request: GenerateRequest) -> None:
        served = [model.name for model in self.host.models]
        request.model = request.model or served[0]
        if request.model not in served:
            raise invalid(f"model: {unknown('model', request.model, served)}")
        if request.priority != PRIORITY_BATCH:
            self._traffic.note()

    def job_requests(self) -> float:
        return self._settings.most_job_requests(self.host.models) * self._traffic.share_for_jobs()

    def live_requests(self) -> float:
        return self._settings.limits_for(self.host.models).max_waiting

    async def ListWorkers(self, request: ListWorkersRequest) -> ListWorkersResponse:
        methods = self.host.catalogue.types if self.generates else ()
        worker = Worker(models=self.host.models, methods=methods, version=version("steerline"))
        worker.MergeFrom(self._worker)
        worker.last_seen_time.GetCurrentTime()
        return ListWorkersResponse(workers=[worker], cluster=False)

    async def close(self) -> None:
        await self.scorer.close()
        await self.host.close()
