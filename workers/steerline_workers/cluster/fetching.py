"""A worker has no store, so a task asks its own gateway for files, part by part."""

import asyncio
from collections.abc import Iterable
from contextvars import ContextVar

from steerline.v1.cluster_pb2 import Parcel, PartWanted, TaskReply
from steerline.v1.engine_pb2 import FilePart
from steerline_workers.cluster import parcels
from steerline_workers.cluster.link import Link
from steerline_workers.cluster.tasks import Task
from steerline_workers.hosts.supply import Source

_current: ContextVar[tuple["Fetcher", Task]] = ContextVar("fetching")


async def from_gateway(digest: str, offset: int) -> FilePart:
    """A `Source` for whatever a task's handler calls."""
    fetcher, task = _current.get()
    return await fetcher.fetch(task, digest, offset)


class Fetcher:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._awaited: dict[str, asyncio.Future[Parcel]] = {}

    def serve(self, task: Task) -> None:
        """Makes `from_gateway` ask for this task, in the asyncio task that calls it."""
        _current.set((self, task))

    async def fetch(self, task: Task, digest: str, offset: int) -> FilePart:
        """A gateway that cannot answer, or is gone, has the task cancelled."""
        link = self._link
        answer = self._awaited[task.id] = asyncio.get_running_loop().create_future()
        wanted = PartWanted(digest=digest, offset=offset, reply_to=link.address)
        link.mail_to(task.reply_to).replies.add(task_id=task.id, wanted=wanted)
        try:
            return FilePart.FromString(await parcels.unpack(link, await answer))
        finally:
            del self._awaited[task.id]

    def deliver(self, replies: Iterable[TaskReply]) -> None:
        for reply in replies:
            if (answer := self._awaited.get(reply.task_id)) and not answer.done():
                answer.set_result(reply.output)
            else:
                parcels.discard(self._link, reply.output)


async def send_part(link: Link, call: TaskReply, source: Source) -> None:
    """The gateway's half."""
    part = await source(call.wanted.digest, call.wanted.offset)
    parcel = await parcels.pack(link, part.SerializeToString())
    link.mail_to(call.wanted.reply_to).replies.add(task_id=call.task_id, output=parcel)
