"""The workers and queues that a gateway sees, as Prometheus gauges."""

import asyncio
from collections import Counter
from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from steerline.errors import SteerlineError
from steerline.v1.workers_pb2 import ListWorkersRequest, ListWorkersResponse, WorkerState
from steerline_server.gateway.backends import Backend

_WAIT_SECONDS = 2


class Fleet(Collector):
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._loop = asyncio.get_running_loop()

    def collect(self) -> Iterator[GaugeMetricFamily]:
        # A scrape runs on a thread of its own.
        asking = self._backend.ListWorkers(ListWorkersRequest())
        try:
            fleet = asyncio.run_coroutine_threadsafe(asking, self._loop).result(_WAIT_SECONDS)
        except (SteerlineError, TimeoutError):
            fleet = ListWorkersResponse()
        workers = GaugeMetricFamily("steerline_workers", "Live workers.", labels=["state"])
        states = Counter(worker.state for worker in fleet.workers)
        for name, state in WorkerState.items()[1:]:
            workers.add_metric([name.removeprefix("WORKER_STATE_").lower()], states[state])
        yield workers
        meaning = "Tasks in Redis that no worker has taken."
        queued = GaugeMetricFamily(
            "steerline_queued_tasks", meaning, labels=["queue", "kind", "model"]
        )
        for queue in fleet.queues:
            queued.add_metric([queue.name, queue.kind, queue.model], queue.waiting_tasks)
        yield queued
