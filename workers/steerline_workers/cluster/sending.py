"""The tasks that a gateway has out on one link, and the watch that none is lost."""

import asyncio
import itertools
import time
from collections import Counter
from collections.abc import AsyncGenerator, Iterable, Sequence
from dataclasses import dataclass, field

from grpc import StatusCode

from steerline.errors import SteerlineError
from steerline.v1.cluster_pb2 import (
    TASK_END_CRASHED,
    TASK_END_DONE,
    TASK_END_RETURNED,
    TaskEnd,
    TaskReply,
)
from steerline.v1.engine_pb2 import Failure
from steerline_workers.cluster import parcels
from steerline_workers.cluster.broker import ALL_WORKERS, CLAIM_SECONDS, claim_key
from steerline_workers.cluster.fetching import send_part
from steerline_workers.cluster.link import Link
from steerline_workers.cluster.roster import Pool, Roster, read_roster
from steerline_workers.cluster.tasks import Task
from steerline_workers.hosts.children import error_of
from steerline_workers.hosts.supply import Source

# In one step, so that the bound holds for any number of gateways.
_PUSH_IF_ROOM = """
if redis.call('LLEN', KEYS[1]) >= tonumber(ARGV[1]) then return 0 end
return redis.call('LPUSH', KEYS[1], ARGV[2])
"""
# How long a worker may take from fetching a task to claiming it.
_FETCH_SECONDS = 3


class Unfinished(Exception):
    def __init__(self, end: TaskEnd.ValueType) -> None:
        self.end = end


@dataclass
class _Sent:
    task: Task
    number: int
    replies: asyncio.Queue[TaskReply] = field(default_factory=asyncio.Queue)
    is_over: bool = False
    worker: str = ""
    missing_since: float | None = None


def _is_last(reply: TaskReply) -> bool:
    return reply.WhichOneof("reply") not in ("output", "wanted")


class Sender:
    def __init__(self, link: Link, source: Source) -> None:
        self._link = link
        self._source = source
        self._sent: dict[str, _Sent] = {}
        self._numbers = itertools.count(1)
        # By queue: how many of our tasks it has, and the number of the last that was taken.
        self._load: Counter[str] = Counter()
        self._taken: Counter[str] = Counter()

    async def send(
        self, pools: Sequence[Pool], task_id: str, body: bytes
    ) -> AsyncGenerator[bytes, None]:
        """One attempt at a task, in the least busy of `pools`."""
        link, pool = self._link, min(pools, key=lambda p: self._load[p.offer.queue] / p.slots)
        task = Task(task_id, pool.offer.queue, link.address, await parcels.pack(link, body))
        sent = self._sent[task_id] = _Sent(task, next(self._numbers))
        self._load[task.queue] += 1
        try:
            # Tasks for which a slot is free pass through the queue too.
            room = pool.max_waiting + max(0, pool.slots - self._load[task.queue])
            if await link.ask(("EVAL", _PUSH_IF_ROOM, 1, task.queue, room, task.message())) == [0]:
                sent.is_over = True
                work = pool.offer.model or f"a {pool.offer.kind} worker"
                message = f"{pool.max_waiting} requests already wait for {work}; retry later"
                raise SteerlineError(StatusCode.RESOURCE_EXHAUSTED, message)
            while not _is_last(reply := await sent.replies.get()):
                if reply.HasField("wanted"):
                    await send_part(link, reply, self._source)
                else:
                    yield await parcels.unpack(link, reply.output)
            if reply.HasField("failure"):
                raise error_of(reply.failure)
            if reply.end != TASK_END_DONE:
                raise Unfinished(reply.end)
        finally:
            del self._sent[task_id]
            self._load[task.queue] -= 1
            parcels.discard(link, task.input)
            while not sent.replies.empty():
                parcels.discard(link, sent.replies.get_nowait().output)
            if not sent.is_over:
                # Either our claim comes first and no worker starts, or the one that did is told.
                link.tell(("SET", claim_key(task_id), "", "NX", "EX", CLAIM_SECONDS))
                link.mail_to(ALL_WORKERS).cancelled_tasks.append(task_id)

    def deliver(self, replies: Iterable[TaskReply]) -> None:
        for reply in replies:
            if sent := self._sent.get(reply.task_id):
                sent.is_over = _is_last(reply)
                sent.replies.put_nowait(reply)
                self._note_taken(sent)
            else:
                parcels.discard(self._link, reply.output)

    def fail_all(self, error: SteerlineError) -> None:
        failure = Failure(code=error.code.name, message=error.message)
        for sent in self._sent.values():
            sent.replies.put_nowait(TaskReply(failure=failure))

    async def survey(self) -> Roster:
        """Reads who is there, and ends each attempt that nobody will finish."""
        watched = list(self._sent.values())
        # Claims first: a worker that is missing from a later roster is surely gone.
        if unclaimed := [sent for sent in watched if not sent.worker]:
            (claims,) = await self._link.ask(("MGET", *(claim_key(s.task.id) for s in unclaimed)))
            for sent, claim in zip(unclaimed, claims, strict=True):
                if claim:
                    sent.worker = claim.decode()
                    self._note_taken(sent)
        roster = await read_roster(self._link)
        for sent in watched:
            if not sent.is_over and (end := self._fate(sent, roster)):
                sent.replies.put_nowait(TaskReply(end=end))
        for queue in {sent.task.queue for sent in watched} - roster.pools.keys():
            # Its pool may never come back, and its tasks hold users' text.
            self._link.tell(("UNLINK", queue))
        return roster

    def _note_taken(self, sent: _Sent) -> None:
        self._taken[sent.task.queue] = max(self._taken[sent.task.queue], sent.number)

    def _fate(self, sent: _Sent, roster: Roster) -> TaskEnd.ValueType | None:
        if sent.worker:
            return None if sent.worker in roster.addresses else TASK_END_CRASHED
        pool, now = roster.pools.get(sent.task.queue), time.monotonic()
        if not pool or not pool.workers:
            return TASK_END_RETURNED
        # Queues keep their order. A worker that died or froze as it fetched the task left no claim.
        if pool.waiting and sent.number > self._taken[sent.task.queue]:
            return None
        sent.missing_since = sent.missing_since or now
        return TASK_END_RETURNED if now - sent.missing_since > _FETCH_SECONDS else None
