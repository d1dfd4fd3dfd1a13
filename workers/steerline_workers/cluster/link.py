"""One process's session with Redis: an address that gets mail, and commands sent in order.

A link ends at its first fault, and the next has a new address. So mail is never lost unnoticed:
whoever finds nobody listening at an address knows that all its tasks are void.
"""

import asyncio
import logging
import uuid
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Any, NoReturn

from redis import RedisError
from redis.asyncio import Redis
from redis.asyncio.connection import AbstractConnection

from steerline.v1.cluster_pb2 import Mail
from steerline_workers.cluster.broker import (
    LEASE_SECONDS,
    PREFIX,
    TIMEOUT_SECONDS,
    Broker,
    BrokerUnavailable,
)

logger = logging.getLogger(__name__)

Command = tuple[Any, ...]

_RECONNECT_SECONDS = 0.25
_KEEP_ALIVE_SECONDS = 1
_TRANSFERS = 8


class Link:
    def __init__(self, broker: Broker, redis: Redis) -> None:
        self.address = f"{PREFIX}at:{uuid.uuid4().hex}"
        self.broker = broker
        self.redis = redis
        """For large transfers, behind which no other command should wait."""
        self.transfers = asyncio.Semaphore(_TRANSFERS)
        self._commands: list[Command] = []
        self._mail: defaultdict[str, Mail] = defaultdict(Mail)
        self._questions: dict[asyncio.Future[list[Any]], slice] = {}
        self._has_news = asyncio.Event()
        self._is_open = True
        self._renew_lease()

    def tell(self, *commands: Command) -> None:
        self._commands += commands
        self._has_news.set()

    async def ask(self, *commands: Command) -> list[Any]:
        """Redis's answer to each."""
        if not self._is_open:
            raise self._lost()
        answer, start = asyncio.get_running_loop().create_future(), len(self._commands)
        self._questions[answer] = slice(start, start + len(commands))
        self.tell(*commands)
        answers: list[Any] = await answer
        return answers

    def mail_to(self, address: str) -> Mail:
        """The next mail, to be filled in at once. It follows the commands given so far."""
        self._has_news.set()
        return self._mail[address]

    async def listening(self, addresses: Sequence[str]) -> set[str]:
        """Those whose links are open, and whose processes still renew their leases."""
        if not addresses:
            return set()
        counts, leases = await self.ask(("PUBSUB", "NUMSUB", *addresses), ("MGET", *addresses))
        signs = zip(addresses, counts[1::2], leases, strict=True)
        return {address for address, count, lease in signs if count and lease}

    async def _write(self, connection: AbstractConnection) -> None:
        """All that gathered during one round trip goes out in the next."""
        questions: dict[asyncio.Future[list[Any]], slice] = {}
        try:
            while await self._has_news.wait():
                self._has_news.clear()
                commands, self._commands = self._commands, []
                questions, self._questions = self._questions, {}
                commands += [("PUBLISH", to, m.SerializeToString()) for to, m in self._mail.items()]
                self._mail.clear()
                async with asyncio.timeout(TIMEOUT_SECONDS):
                    await connection.send_packed_command(connection.pack_commands(commands))
                    answers = [await connection.read_response() for _ in commands]
                for question, place in questions.items():
                    if not question.done():
                        question.set_result(answers[place])
        finally:
            self._is_open = False
            for question in (*questions, *self._questions):
                if not question.done():
                    question.set_exception(self._lost())

    async def _keep_alive(self) -> None:
        """Lets the reader take silence for a fault."""
        while True:
            await asyncio.sleep(_KEEP_ALIVE_SECONDS)
            self.mail_to(self.address)
            self._renew_lease()

    def _renew_lease(self) -> None:
        """The connections of a machine that has vanished stay open for minutes."""
        self.tell(("SET", self.address, 1, "EX", LEASE_SECONDS))

    def _lost(self) -> BrokerUnavailable:
        return self.broker.unavailable("the connection was lost")


@asynccontextmanager
async def open_link(
    broker: Broker, group: str, on_mail: Callable[[Mail], None]
) -> AsyncIterator[Link]:
    """A link that also gets the mail for `group`. A fault ends the block as `BrokerUnavailable`."""
    try:
        # The timeouts are ours: on Python 3.11, the client's own can swallow a cancellation.
        async with broker.client(timeout=None) as redis, asyncio.TaskGroup() as tasks:
            link = Link(broker, redis)
            pool: Any = redis.connection_pool
            async with asyncio.timeout(TIMEOUT_SECONDS):
                incoming, outgoing = await pool.get_connection(), await pool.get_connection()
                for channel in (link.address, group):
                    await incoming.send_command("SUBSCRIBE", channel)
                for _ in range(2):
                    await incoming.read_response()
            loops = _read(incoming, on_mail), link._write(outgoing), link._keep_alive()
            running = list(map(tasks.create_task, loops))
            yield link
            for task in running:
                task.cancel()
    except ExceptionGroup as errors:
        error = errors.exceptions[0]
        if isinstance(error, RedisError | OSError):
            raise broker.unavailable(error) from None
        raise error from error.__cause__


async def reconnecting(session: Callable[[], Awaitable[None]]) -> NoReturn:
    """Runs one session after another, and logs each outage once."""
    last = ""
    while True:
        start = asyncio.get_running_loop().time()
        try:
            await session()
        except BrokerUnavailable as error:
            if error.message != last or asyncio.get_running_loop().time() > start + 60:
                logger.error("%s; trying again", last := error.message)
        except Exception:
            logger.exception("The link to the broker failed; trying again")
        await asyncio.sleep(_RECONNECT_SECONDS)


async def require_reachable(broker: Broker) -> None:
    """Raises if we cannot connect, log in or subscribe."""
    async with open_link(broker, f"{PREFIX}nobody", lambda _: None):
        pass


async def _read(connection: AbstractConnection, on_mail: Callable[[Mail], None]) -> None:
    while True:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            _, _, body = await connection.read_response()
        on_mail(Mail.FromString(body))
