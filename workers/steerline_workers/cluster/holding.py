"""The tasks that a worker holds on one link: each is claimed, run once, and answered."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, Callable, Iterable
from contextlib import aclosing
from dataclasses import dataclass

from grpc import StatusCode

from steerline.errors import SteerlineError
from steerline.v1.cluster_pb2 import TASK_END_CRASHED, TASK_END_DONE, TASK_END_RETURNED, TaskReply
from steerline.v1.engine_pb2 import Failure
from steerline_workers.cluster import parcels
from steerline_workers.cluster.broker import CLAIM_SECONDS, BrokerUnavailable, claim_key
from steerline_workers.cluster.fetching import Fetcher
from steerline_workers.cluster.link import Link
from steerline_workers.cluster.tasks import Task

logger = logging.getLogger(__name__)

Handler = Callable[[str, bytes], AsyncGenerator[bytes, None]]
"""From a task's id and input to its outputs. UNAVAILABLE says that what ran the task has died."""


@dataclass
class _Held:
    task: Task
    running: asyncio.Task[None]
    is_claimed: bool = False
    is_cancelled: bool = False


class Holder:
    def __init__(self, link: Link) -> None:
        self.link = link
        self.fetcher = Fetcher(link)
        self.held: dict[str, _Held] = {}

    async def run(self, task: Task, handler: Handler | None) -> None:
        """With no handler, or if it is cancelled, the task goes back to its gateway."""
        if task.id in self.held:
            return
        running = asyncio.current_task()
        assert running
        # Before the claim, so that no cancellation falls between the two.
        held = self.held[task.id] = _Held(task, running)
        try:
            if await self._claim(task):
                held.is_claimed = True
                await self._answer(task, None if held.is_cancelled else handler)
        except BrokerUnavailable:
            pass
        finally:
            del self.held[task.id]

    def cancel(self, task_ids: Iterable[str]) -> None:
        for task_id in task_ids:
            if (held := self.held.get(task_id)) and not held.is_cancelled:
                held.is_cancelled = True
                # A claim that is on its way must be seen through, or nobody would give it up.
                if held.is_claimed:
                    held.running.cancel()

    async def drop_orphans(self) -> None:
        """Stops the work of gateways that are gone."""
        if tasks := [held.task for held in self.held.values()]:
            listening = await self.link.listening(list({task.reply_to for task in tasks}))
            self.cancel(task.id for task in tasks if task.reply_to not in listening)

    async def wait(self, seconds: float | None = None) -> None:
        if self.held:
            await asyncio.wait([held.running for held in self.held.values()], timeout=seconds)

    async def _claim(self, task: Task) -> bool:
        """Fails if the task was cancelled, if another worker has it, or if its gateway is gone."""
        claimed, (_, is_open), has_lease = await self.link.ask(
            ("SET", claim_key(task.id), self.link.address, "NX", "EX", CLAIM_SECONDS),
            ("PUBSUB", "NUMSUB", task.reply_to),
            ("EXISTS", task.reply_to),
        )
        is_awaited = is_open and has_lease
        if claimed and not is_awaited:
            self.link.tell(("DEL", claim_key(task.id)))
        return bool(claimed and is_awaited)

    async def _answer(self, task: Task, handler: Handler | None) -> None:
        link, start = self.link, time.monotonic()
        last, outcome = TaskReply(task_id=task.id, end=TASK_END_RETURNED), "CANCELLED"
        try:
            if handler:
                self.fetcher.serve(task)
                outputs = handler(task.id, await parcels.unpack(link, task.input))
                async with aclosing(outputs):
                    async for output in outputs:
                        parcel = await parcels.pack(link, output)
                        link.mail_to(task.reply_to).replies.add(task_id=task.id, output=parcel)
                last.end, outcome = TASK_END_DONE, "OK"
        except BrokerUnavailable as error:
            outcome = error.code.name
        except SteerlineError as error:
            outcome = error.code.name
            if error.code == StatusCode.UNAVAILABLE:
                last.end = TASK_END_CRASHED
            else:
                last.failure.CopyFrom(Failure(code=outcome, message=error.message))
        except Exception as error:
            logger.exception("A task failed", extra={"request_id": task.id})
            outcome, message = "INTERNAL", f"{type(error).__name__}; the worker's log has more"
            last.failure.CopyFrom(Failure(code=outcome, message=f"task {task.id}: {message}"))
        finally:
            link.mail_to(task.reply_to).replies.append(last)
            link.tell(("DEL", claim_key(task.id)))
            seconds = time.monotonic() - start
            request_id, _, attempt = task.id.partition(".")
            facts = {"request_id": request_id, "attempt": int(attempt or 1), "queue": task.queue}
            logger.info("Task ended", extra=facts | {"code": outcome, "seconds": round(seconds, 4)})
