"""Starts and stops a worker. It needs the broker and its models, and no database or home folder."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from steerline.errors import invalid
from steerline_server.settings import WorkerSettings, load_worker_settings
from steerline_server.worker.generation import GenerationWork
from steerline_server.worker.scoring import ScoringWork
from steerline_server.worker.training import TrainingWork
from steerline_workers.cluster.broker import Broker
from steerline_workers.cluster.fetching import from_gateway
from steerline_workers.cluster.link import require_reachable
from steerline_workers.cluster.worker import ClusterWorker, Service
from steerline_workers.hosts.base import Host
from steerline_workers.hosts.local import LocalHost
from steerline_workers.telemetry import logs
from steerline_workers.telemetry.endpoint import monitored


@asynccontextmanager
async def open_worker(**overrides: Any) -> AsyncIterator[ClusterWorker]:
    """Yields a worker that gateways can see. Arguments are `WorkerSettings` fields."""
    settings = load_worker_settings(**overrides)
    if not settings.broker:
        raise invalid("broker: is needed; give --broker or STEERLINE_BROKER, as redis://HOST:PORT")
    broker = Broker(settings.broker.get_secret_value())
    logs.configure("worker", settings)
    # Before the models load.
    await require_reachable(broker)
    async with AsyncExitStack() as shutdown:
        monitor = shutdown.enter_context(monitored(settings.metrics_listen))
        worker = ClusterWorker(broker, monitor.set_health)
        services: list[Service] = []
        models = settings.models
        if settings.only in (None, "generation"):
            host = _host(settings)
            shutdown.push_async_callback(host.close)
            services.append(generation := GenerationWork(host, settings))
            await generation.start(worker.refresh)
            monitor.watch(host)
            models = [model.name for model in generation.models]
        if settings.only in (None, "scoring"):
            services.append(scoring := ScoringWork(settings.scoring(models), settings.threads))
            shutdown.push_async_callback(scoring.host.close)
        if settings.only in (None, "training"):
            services.append(TrainingWork(settings, models))
        shutdown.push_async_callback(worker.close, settings.drain_seconds)
        await worker.start(services)
        yield worker


def _host(settings: WorkerSettings) -> Host:
    if not settings.triton:
        return LocalHost(settings, from_gateway)
    # No other worker needs to load its client.
    from steerline_workers.hosts.triton.host import TritonHost

    return TritonHost(settings.triton, from_gateway)
