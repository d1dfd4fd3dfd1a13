"""A worker's side of the cluster: it announces its services, and runs their tasks."""

import asyncio
import concurrent.futures
import contextlib
import socket
import threading
import uuid
from collections.abc import AsyncGenerator, Callable, Sequence
from importlib.metadata import version
from typing import Protocol

from grpc import StatusCode

from steerline.errors import SteerlineError
from steerline.v1.cluster_pb2 import Announcement, Mail, Offer
from steerline.v1.workers_pb2 import (
    WORKER_STATE_DRAINING,
    WORKER_STATE_SERVING,
    WORKER_STATE_UNHEALTHY,
    Worker,
)
from steerline_workers.cluster.broker import (
    ALL_GATEWAYS,
    ALL_WORKERS,
    LEASE_SECONDS,
    TIMEOUT_SECONDS,
    WORKERS_KEY,
    Broker,
    BrokerUnavailable,
    announcement_key,
)
from steerline_workers.cluster.consumer import CeleryConsumer
from steerline_workers.cluster.holding import Handler, Holder
from steerline_workers.cluster.link import Link, open_link, reconnecting
from steerline_workers.cluster.tasks import Task

_BEAT_SECONDS = 0.25


class Service(Protocol):
    """One kind of work, which a gateway reaches by `Dispatcher.run` with a `Need` of its kind."""

    @property
    def offers(self) -> Sequence[Offer]:
        """Each is `open` while the service can work."""

    def describe(self, announcement: Announcement) -> None:
        """Adds what gateways should know of it."""

    def handle(self, task_id: str, body: bytes) -> AsyncGenerator[bytes, None]:
        """A `Handler`. Outputs may be many and large, such as progress and then weights."""


class ClusterWorker:
    def __init__(self, broker: Broker, on_health: Callable[[bool], None]) -> None:
        self.name = f"{socket.gethostname()}-{uuid.uuid4().hex[:6]}"
        self._broker = broker
        self._on_health = on_health
        self._loop = asyncio.get_running_loop()
        self._identity = Worker(name=self.name, version=version("steerline"))
        self._services: Sequence[Service] = ()
        self._handlers: dict[str, Handler] = {}
        self._holder: Holder | None = None
        self._is_consuming = self._is_draining = False
        self._announced = asyncio.Event()
        self._consumer = CeleryConsumer(broker, self.name, self._work, self._on_connected)
        self._consumer_ended = asyncio.Event()
        self._sessions: asyncio.Task[None] | None = None

    async def start(self, services: Sequence[Service]) -> None:
        """Returns once gateways can see it."""
        self._services = services
        self._identity.start_time.GetCurrentTime()
        # Not an executor's thread, which the end of the program would wait for.
        threading.Thread(target=self._consume, name="celery", daemon=True).start()
        self._sessions = asyncio.create_task(reconnecting(self._session))
        await self._announced.wait()
        if self._consumer_ended.is_set():
            await self.serve()

    async def serve(self) -> None:
        """Goes on until it is cancelled."""
        await self._consumer_ended.wait()
        raise SteerlineError(StatusCode.INTERNAL, "Celery has stopped; the log says why")

    def refresh(self) -> None:
        """To be called when a service's offers have changed."""
        announcement = self._announcement()
        taking = {offer.queue: offer.slots for offer in announcement.offers if offer.open}
        self._handlers = {
            offer.queue: service.handle
            for service in self._services
            for offer in service.offers
            if offer.queue in taking
        }
        self._consumer.take(taking)
        self._on_health(announcement.worker.state == WORKER_STATE_SERVING)
        if self._holder:
            self._announce(self._holder.link)
            self._holder.link.mail_to(ALL_GATEWAYS).workers_changed = True

    async def close(self, drain_seconds: float) -> None:
        """Tasks that outlast the drain go back to their gateways, for other workers."""
        if not self._sessions:
            return
        self._is_draining = True
        self.refresh()
        try:
            if self._holder:
                await self._holder.wait(drain_seconds)
        finally:
            await self._give_back()
            self._consumer.stop()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(TIMEOUT_SECONDS):
                    await self._consumer_ended.wait()
            self._sessions.cancel()
            await asyncio.wait([self._sessions])

    async def _give_back(self) -> None:
        if holder := self._holder:
            holder.cancel(holder.held)
            await holder.wait()
            with contextlib.suppress(BrokerUnavailable):
                await holder.link.ask(("PING",))

    async def _session(self) -> None:
        try:
            async with open_link(self._broker, ALL_WORKERS, self._on_mail) as link:
                holder = self._holder = Holder(link)
                self.refresh()
                while True:
                    await asyncio.sleep(_BEAT_SECONDS)
                    if self._is_consuming:
                        self._announced.set()
                    self._announce(link)
                    await holder.drop_orphans()
        finally:
            if self._holder:
                self._holder.cancel(self._holder.held)
                self._holder = None
                self.refresh()

    def _announce(self, link: Link) -> None:
        body = self._announcement().SerializeToString()
        link.tell(
            ("SET", announcement_key(link.address), body, "EX", LEASE_SECONDS),
            ("SADD", WORKERS_KEY, link.address),
        )

    def _announcement(self) -> Announcement:
        found = Announcement(worker=self._identity)
        for service in self._services:
            service.describe(found)
            found.offers.extend(service.offers)
        worker = found.worker
        can_work = bool(self._holder) and self._is_consuming and not self._is_draining
        for offer in found.offers:
            offer.open = offer.open and can_work
            worker.queues.append(offer.queue)
        is_well = can_work and all(offer.open for offer in found.offers)
        unwell = WORKER_STATE_DRAINING if self._is_draining else WORKER_STATE_UNHEALTHY
        worker.state = WORKER_STATE_SERVING if is_well else unwell
        worker.running_tasks = len(self._holder.held) if self._holder else 0
        worker.max_tasks = sum(offer.slots for offer in found.offers)
        worker.last_seen_time.GetCurrentTime()
        return found

    def _on_mail(self, mail: Mail) -> None:
        if self._holder:
            self._holder.cancel(mail.cancelled_tasks)
            self._holder.fetcher.deliver(mail.replies)

    async def _run(self, task: Task) -> None:
        # Without a link it stays unclaimed, and its gateway sends it again.
        if self._holder:
            await self._holder.run(task, self._handlers.get(task.queue))

    def _set_consuming(self, is_consuming: bool) -> None:
        self._is_consuming = is_consuming
        self.refresh()

    # The rest runs in Celery's threads.

    def _consume(self) -> None:
        try:
            self._consumer.run()
        finally:
            for event in (self._consumer_ended, self._announced):
                self._loop.call_soon_threadsafe(event.set)

    def _on_connected(self, is_connected: bool) -> None:
        self._loop.call_soon_threadsafe(self._set_consuming, is_connected)

    def _work(self, task: Task) -> None:
        with contextlib.suppress(concurrent.futures.CancelledError):
            asyncio.run_coroutine_threadsafe(self._run(task), self._loop).result()
