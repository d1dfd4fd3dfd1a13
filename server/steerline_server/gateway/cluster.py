"""The `Backend` of a gateway that has a broker. It holds no model and starts no process."""

from collections.abc import Callable

from grpc import StatusCode

from steerline.errors import SteerlineError, unable
from steerline.v1.generation_pb2 import GenerateRequest
from steerline.v1.workers_pb2 import ListWorkersRequest, ListWorkersResponse
from steerline_server.controllers.training_cluster import ClusterTrainer
from steerline_server.gateway.shared_limits import RedisMeter
from steerline_server.generators import NO_WORKER
from steerline_server.scoring.cluster import ClusterScorer
from steerline_server.settings import Settings
from steerline_workers.cluster.broker import Broker
from steerline_workers.cluster.dispatcher import Dispatcher
from steerline_workers.hosts.cluster import ClusterHost
from steerline_workers.hosts.supply import Source


class Cluster:
    generates = True

    def __init__(self, settings: Settings, files: Source) -> None:
        assert settings.broker
        broker = Broker(settings.broker.get_secret_value())
        self.dispatcher = Dispatcher(broker, files)
        self.meter = RedisMeter(broker)
        named = settings.models[0] if settings.names_models else None
        self.host = ClusterHost(self.dispatcher, named)
        self.scorer = ClusterScorer(settings.scoring(()), self.dispatcher)
        self.trainer = ClusterTrainer(self.dispatcher)
        self._settings = settings

    @property
    def default_model(self) -> str:
        if len(defaults := self.host.defaults) > 1:
            raise unable(
                "model: is needed, since workers differ on the default "
                f"({', '.join(sorted(defaults))}); or give the gateway --model"
            )
        if not defaults:
            self.dispatcher.require_connected()
            raise SteerlineError(StatusCode.UNAVAILABLE, NO_WORKER)
        return min(defaults)

    async def start(self, on_health: Callable[[bool], None]) -> None:
        await self.dispatcher.start()
        await self.host.start(on_health)

    def accept(self, request: GenerateRequest) -> None:
        # A model that no worker serves is not the caller's fault: one may be on its way.
        request.model = request.model or self.default_model

    def job_requests(self) -> float:
        """Each worker holds its own jobs back behind live traffic."""
        return self.host.batch_slots() or self._settings.most_job_requests(())

    def live_requests(self) -> float:
        """By default, a worker's jobs have a quarter of its rows."""
        return 4 * self.job_requests()

    async def ListWorkers(self, request: ListWorkersRequest) -> ListWorkersResponse:
        self.dispatcher.require_connected()
        return self.dispatcher.roster.describe()

    async def close(self) -> None:
        await self.meter.close()
        await self.dispatcher.close()
