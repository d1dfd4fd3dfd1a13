"""Celery's Redis transport, which here drops whatever in a queue is not one of our tasks.

Celery would stop on some such messages, and log the whole of others.
"""

import logging
from typing import Any

from google.protobuf.message import DecodeError
from kombu.transport import redis

from steerline_workers.cluster.tasks import require_task

logger = logging.getLogger(__name__)


class _Channel(redis.Channel):
    def _brpop_read(self, **options: Any) -> None:
        try:
            super()._brpop_read(**options)
        except (ValueError, LookupError, TypeError, RecursionError, DecodeError):
            logger.error("Dropped a message that is not a task")


class Transport(redis.Transport):
    Channel = _Channel

    def _deliver(self, message: Any, queue: str) -> None:
        require_task(message)
        super()._deliver(message, queue)
