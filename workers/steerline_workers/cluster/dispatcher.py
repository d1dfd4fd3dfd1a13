"""A gateway's side of the cluster: it routes tasks, and tries again when a worker is lost."""

import asyncio
import contextlib
import hashlib
import logging
from collections.abc import AsyncGenerator, Callable

from cachetools import TTLCache
from grpc import StatusCode

from steerline.errors import SteerlineError
from steerline.v1.cluster_pb2 import TASK_END_CRASHED, Mail
from steerline_workers.cluster.broker import ALL_GATEWAYS, Broker, BrokerUnavailable
from steerline_workers.cluster.link import open_link, reconnecting, require_reachable
from steerline_workers.cluster.roster import Need, Roster
from steerline_workers.cluster.sending import Sender, Unfinished
from steerline_workers.hosts.base import CRASHED_TWICE
from steerline_workers.hosts.supply import Source, no_source

logger = logging.getLogger(__name__)

_SURVEY_SECONDS = 0.25
_MOST_CRASHES = 2
_MOST_ATTEMPTS = 8
# For the workers that share a dead Triton to notice it too. A job can afford to be sure.
_PAUSE_SECONDS, _JOB_PAUSE_SECONDS = 0.3, 2


class Dispatcher:
    def __init__(self, broker: Broker, source: Source = no_source) -> None:
        self.roster = Roster({})
        self._broker = broker
        self._source = source
        self._sender: Sender | None = None
        self._outage = broker.unavailable("not connected yet")
        self._watchers: list[Callable[[Roster], None]] = []
        self._surveyed = asyncio.Event()
        self._workers_changed = asyncio.Event()
        self._sessions: asyncio.Task[None] | None = None
        # A job sends the same task again for as long as it is UNAVAILABLE.
        self._job_crashes: TTLCache[bytes, int] = TTLCache(10_000, ttl=600)
        self._suspects_turn = asyncio.Lock()

    async def start(self) -> None:
        await require_reachable(self._broker)
        self._sessions = asyncio.create_task(reconnecting(self._session))
        await self._surveyed.wait()

    async def close(self) -> None:
        if self._sessions:
            self._sessions.cancel()
            await asyncio.wait([self._sessions])

    def watch(self, on_roster: Callable[[Roster], None]) -> None:
        """Calls it now and with every later roster, which is empty while the broker is down."""
        self._watchers.append(on_roster)
        on_roster(self.roster)

    def require_connected(self) -> Sender:
        if not self._sender:
            raise BrokerUnavailable(self._outage.code, self._outage.message)
        return self._sender

    async def run(
        self, need: Need, task_id: str, body: bytes, *, is_job: bool
    ) -> AsyncGenerator[tuple[int, bytes], None]:
        """Yields each output with the number of its attempt. Closing it cancels the work.

        All tasks on a worker go down with it. So those of jobs get their second try one at a time,
        and only the one that is to blame fails.
        """
        digest = hashlib.sha256(body).digest() if is_job else b""
        crashes = self._job_crashes.get(digest, 0) if is_job else 0
        for attempt in range(1, _MOST_ATTEMPTS + 1):
            if crashes >= _MOST_CRASHES:
                raise SteerlineError(StatusCode.UNAVAILABLE, CRASHED_TWICE)
            name = f"{task_id}.{attempt}" if attempt > 1 else task_id
            try:
                async with self._suspects_turn if crashes and is_job else contextlib.nullcontext():
                    sender = self.require_connected()
                    outputs = sender.send(self.roster.pools_for(need), name, body)
                    async with contextlib.aclosing(outputs):
                        async for output in outputs:
                            if crashes:
                                self._job_crashes.pop(digest, None)
                            yield attempt, output
                return
            except Unfinished as unfinished:
                crashed = unfinished.end == TASK_END_CRASHED
            facts = {"request_id": task_id, "attempt": attempt, "crashed": crashed}
            logger.warning("A worker left a task unfinished", extra=facts)
            crashes += crashed
            if is_job and crashed:
                self._job_crashes[digest] = crashes
            await asyncio.sleep(_JOB_PAUSE_SECONDS if is_job and crashed else _PAUSE_SECONDS)
        raise SteerlineError(StatusCode.UNAVAILABLE, "one worker after another gave the task back")

    async def _session(self) -> None:
        try:
            async with open_link(self._broker, ALL_GATEWAYS, self._on_mail) as link:
                sender = Sender(link, self._source)
                while True:
                    self._workers_changed.clear()
                    roster = await sender.survey()
                    self._sender = sender
                    self._adopt(roster)
                    with contextlib.suppress(TimeoutError):
                        async with asyncio.timeout(_SURVEY_SECONDS):
                            await self._workers_changed.wait()
        except BrokerUnavailable as error:
            self._outage = error
            raise
        finally:
            if self._sender:
                self._sender.fail_all(self._outage)
            self._sender = None
            self._adopt(Roster({}))

    def _adopt(self, roster: Roster) -> None:
        self.roster = roster
        self._surveyed.set()
        for on_roster in self._watchers:
            on_roster(roster)

    def _on_mail(self, mail: Mail) -> None:
        if mail.workers_changed:
            self._workers_changed.set()
        if self._sender:
            self._sender.deliver(mail.replies)
