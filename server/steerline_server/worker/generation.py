"""Serves one `Host` to a cluster, with a live and a batch queue for each model."""

from collections.abc import AsyncGenerator, Callable, Collection, Sequence
from contextlib import aclosing, nullcontext

from steerline.errors import invalid
from steerline.specs import method_name
from steerline.v1.cluster_pb2 import Announcement, Offer
from steerline.v1.engine_pb2 import Submission
from steerline.v1.generation_pb2 import PRIORITY_BATCH, ModelInfo
from steerline.wording import unknown
from steerline_server.jobs.allowance import Allowance, LiveTraffic
from steerline_server.settings import WorkerSettings
from steerline_workers.cluster.generation import BATCH, LIVE, abilities_for
from steerline_workers.cluster.tasks import offer
from steerline_workers.hosts.base import Host


class GenerationWork:
    def __init__(self, host: Host, settings: WorkerSettings) -> None:
        self.offers: list[Offer] = []
        self._host = host
        self._settings = settings
        self._wanted = list(map(method_name, settings.methods))
        self._skipped = list(map(method_name, settings.skip_methods))
        self._traffic = LiveTraffic()
        self._allowance = Allowance(
            lambda: settings.most_job_requests(host.models) * self._traffic.share_for_jobs()
        )

    async def start(self, on_change: Callable[[], None]) -> None:
        def on_health(is_healthy: bool) -> None:
            # Triton may come back with other models or plug-ins.
            self.offers = [each for model in self.models for each in self._offers(model)]
            for each in self.offers:
                each.open = is_healthy
            on_change()

        await self._host.start(on_health)
        _require_known("method", [*self._wanted, *self._skipped], self._host.catalogue.types)
        if both := set(self._wanted) & set(self._skipped):
            raise invalid(f"method and skip_method: both name {min(both)}")
        if self._settings.names_models:
            _require_known("model", self._settings.models, [m.name for m in self._host.models])

    @property
    def models(self) -> Sequence[ModelInfo]:
        """Of Triton's models, `--model` picks some."""
        if not self._settings.names_models:
            return self._host.models
        served = {model.name: model for model in self._host.models}
        return [served[name] for name in dict.fromkeys(self._settings.models) if name in served]

    def describe(self, announcement: Announcement) -> None:
        announcement.plugin_files.CopyFrom(self._host.catalogue.plugin_files)
        announcement.worker.models.extend(self.models)
        announcement.worker.methods.extend(self._wanted or self._methods())
        announcement.worker.host = "triton" if self._settings.triton else "local"

    async def handle(self, task_id: str, body: bytes) -> AsyncGenerator[bytes, None]:
        submission = Submission.FromString(body)
        is_batch = submission.request.priority == PRIORITY_BATCH
        if not is_batch:
            self._traffic.note()
        updates = self._host.generate(task_id, submission.request, stream=submission.stream)
        async with self._allowance if is_batch else nullcontext(), aclosing(updates):
            async for update in updates:
                yield update.SerializeToString()

    def _methods(self) -> list[str]:
        return [name for name in self._host.catalogue.types if name not in self._skipped]

    def _offers(self, model: ModelInfo) -> list[Offer]:
        types = self._host.catalogue.types
        limits = self._settings.limits_for([model])
        slots = {LIVE: limits.max_rows, BATCH: self._settings.most_job_requests([model])}
        return [
            offer(
                kind,
                abilities_for(types[name] for name in self._methods()),
                model=model.name,
                specialities=abilities_for(types[name] for name in self._wanted if name in types),
                slots=count,
                max_waiting=limits.max_waiting,
            )
            for kind, count in slots.items()
        ]


def _require_known(kind: str, names: Sequence[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise invalid(f"{kind}: {unknown(kind, name, known)}")
