"""The Celery worker: a threads pool that takes from each queue only as much as it has slots for."""

import logging
from collections.abc import Callable, Mapping
from typing import Any

import kombu
from celery import Celery, bootsteps
from celery.app import trace
from celery.worker import state
from celery.worker.consumer import Consumer
from kombu.common import ignore_errors

from steerline_workers.cluster.broker import TIMEOUT_SECONDS, Broker
from steerline_workers.cluster.tasks import TASK_NAME, Task

# The slots are the real bound: the pool starts a thread only when all others are busy.
_MOST_THREADS = 10_000


class CeleryConsumer:
    """Runs in a thread of its own. Celery's state is global, so a process can have only one."""

    def __init__(
        self,
        broker: Broker,
        name: str,
        work: Callable[[Task], None],
        on_connected: Callable[[bool], None],
    ) -> None:
        app = Celery("steerline", fixups=[])
        app.conf.update(_configuration(broker))

        def run_task(*arguments: str) -> None:
            work(Task.from_arguments(*arguments))

        app.task(run_task, name=TASK_NAME, shared=False)
        app.amqp.queues.deselect(app.conf.task_default_queue)
        self._lanes = _Lanes(on_connected)
        app.steps["consumer"].add(self._lanes.step())
        # It would log two lines for each task, and whole messages when it cannot handle them.
        logging.getLogger("celery").setLevel(logging.ERROR)
        logging.getLogger("kombu").setLevel(logging.ERROR)
        # As `celery worker` does: it makes this the app in which the pool finds its task.
        trace.setup_worker_optimizations(app, name)
        self._worker = app.WorkController(
            hostname=name,
            pool_cls="threads",
            concurrency=_MOST_THREADS,
            consumer_cls=_QuickToReconnect,
            without_mingle=True,
            without_gossip=True,
            without_heartbeat=True,
        )

    def run(self) -> None:
        """Returns after `stop`, or on a fault that Celery cannot mend."""
        self._worker.start()

    def take(self, slots: Mapping[str, int]) -> None:
        """From now on, takes from these queues and no others."""
        self._lanes.wanted = slots
        self._worker.hub.call_soon(self._lanes.adjust)

    def stop(self) -> None:
        state.should_stop = 0
        self._worker.hub.call_soon(lambda: None)


class _Lanes:
    """A channel for each queue, as Celery's own consumer has one limit for all of them."""

    def __init__(self, on_connected: Callable[[bool], None]) -> None:
        self.wanted: Mapping[str, int] = {}
        self._on_connected = on_connected
        self._celery: Any = None
        self._consumers: dict[str, kombu.Consumer] = {}

    def step(self) -> type:
        lanes = self

        class Lanes(bootsteps.StartStopStep):
            requires = ("celery.worker.consumer.tasks:Tasks",)

            def start(self, celery: Any) -> None:
                lanes._celery = celery
                lanes.adjust()
                lanes._on_connected(True)

            def stop(self, celery: Any) -> None:
                lanes._celery = None
                lanes._on_connected(False)
                while lanes._consumers:
                    ignore_errors(celery, lanes._consumers.popitem()[1].channel.close)

            shutdown = stop

        return Lanes

    def adjust(self) -> None:
        if not (celery := self._celery):
            return
        wanted = self.wanted
        for queue in self._consumers.keys() - wanted.keys():
            self._consumers[queue].cancel()
        for queue, slots in wanted.items():
            if queue not in self._consumers:
                channel = celery.connection.channel()
                channel.qos.restore_at_shutdown = False
                self._consumers[queue] = kombu.Consumer(
                    channel,
                    kombu.Queue(queue),
                    accept=["json"],
                    on_message=celery.create_task_handler(),
                )
            self._consumers[queue].qos(prefetch_count=slots)
            self._consumers[queue].consume()


class _QuickToReconnect(Consumer):
    def ensure_connected(self, conn: kombu.Connection) -> kombu.Connection:
        """Celery's own pauses grow to half a minute."""
        return conn.ensure_connection(
            interval_start=1, interval_step=0, callback=state.maybe_shutdown
        )


def _configuration(broker: Broker) -> dict[str, object]:
    return {
        # Not `broker_url`, over which a CELERY_BROKER_URL for some other program would win.
        "broker_read_url": broker.celery_url,
        "broker_write_url": broker.celery_url,
        "broker_transport": "steerline_workers.cluster.transport:Transport",
        "broker_use_ssl": broker.tls,
        "broker_connection_retry_on_startup": True,
        "broker_channel_error_retry": True,
        "broker_transport_options": {
            # No visibility timeout, after which Celery would repeat a task that is merely long.
            # A gateway sends a task again itself, as soon as its worker is gone.
            "ack_emulation": False,
            "priority_steps": [0],
            "socket_timeout": TIMEOUT_SECONDS,
            "socket_connect_timeout": TIMEOUT_SECONDS,
            "health_check_interval": TIMEOUT_SECONDS,
        },
        "accept_content": ["json"],
        "task_serializer": "json",
        # So that a task fills its slot until it ends.
        "task_acks_late": True,
        "task_ignore_result": True,
        "worker_enable_remote_control": False,
        "worker_enable_prefetch_count_reduction": False,
        "worker_cancel_long_running_tasks_on_connection_loss": False,
    }
