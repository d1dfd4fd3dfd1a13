"""A task as Celery carries it, and the queue that an offer gives it."""

import base64
import hashlib
import json
from collections.abc import Iterable
from typing import Any, NamedTuple, Self

from steerline.v1.cluster_pb2 import Offer, Parcel
from steerline_workers.cluster.broker import PREFIX

TASK_NAME = "steerline.work"


class Task(NamedTuple):
    id: str
    queue: str
    reply_to: str
    input: Parcel

    @classmethod
    def from_arguments(cls, task_id: str, queue: str, reply_to: str, parcel: str) -> Self:
        return cls(task_id, queue, reply_to, Parcel.FromString(base64.b64decode(parcel)))

    def message(self) -> str:
        """Version 2 of Celery's protocol, in JSON.

        `send_task` writes the same, but blocks, and cannot refuse a queue that is full.
        """
        arguments = *self[:3], base64.b64encode(self.input.SerializeToString()).decode()
        return json.dumps(
            {
                "body": json.dumps([arguments, {}, {}]),
                "content-type": "application/json",
                "content-encoding": "utf-8",
                "headers": {"lang": "py", "task": TASK_NAME, "id": self.id},
                "properties": {
                    "delivery_tag": self.id,
                    "delivery_info": {"exchange": "", "routing_key": self.queue},
                    "priority": 0,
                },
            }
        )


def require_task(message: Any) -> None:
    """Raises unless this decoded JSON is just what `Task.message` writes."""
    task = Task.from_arguments(*map(str, json.loads(message["body"])[0]))
    if json.loads(task.message()) != message:
        raise ValueError("not a task")


def offer(
    kind: str,
    abilities: Iterable[str],
    *,
    slots: int,
    max_waiting: int,
    model: str = "",
    specialities: Iterable[str] = (),
) -> Offer:
    """Workers that offer the same work share a queue, and so are a pool."""
    found = Offer(
        kind=kind, model=model, abilities=sorted(abilities), specialities=sorted(specialities)
    )
    digest = hashlib.sha256(found.SerializeToString(deterministic=True)).hexdigest()[:8]
    found.queue = PREFIX + ":".join(filter(None, [kind, model, digest]))
    found.slots, found.max_waiting = slots, max_waiting
    return found
