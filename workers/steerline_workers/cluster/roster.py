"""The live workers as a gateway last saw them, and which of their queues suits a task."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from grpc import StatusCode

from steerline.errors import SteerlineError
from steerline.v1.cluster_pb2 import Announcement, Offer
from steerline.v1.workers_pb2 import ListWorkersResponse, WorkQueue
from steerline.wording import shown
from steerline_workers.cluster.broker import WORKERS_KEY, announcement_key
from steerline_workers.cluster.link import Link


class Need(NamedTuple):
    kind: str
    abilities: frozenset[str]
    model: str = ""


@dataclass
class Pool:
    """The workers of one queue. Only those that take tasks now are counted."""

    offer: Offer
    abilities: frozenset[str]
    workers: int
    slots: int
    max_waiting: int
    waiting: int = 0

    def suits(self, need: Need) -> bool:
        specialities = self.offer.specialities
        is_wanted = not specialities or not need.abilities.isdisjoint(specialities)
        return is_wanted and need.abilities <= self.abilities


class Roster:
    def __init__(self, announcements: Mapping[str, Announcement]) -> None:
        self.addresses = announcements.keys()
        self.announcements = sorted(
            announcements.values(), key=lambda each: each.worker.start_time.ToNanoseconds()
        )
        """The oldest first."""
        by_queue = defaultdict(list)
        for announcement in self.announcements:
            for offer in announcement.offers:
                by_queue[offer.queue].append(offer)
        self.pools = {queue: _pool(offers) for queue, offers in by_queue.items()}

    def pools_for(self, need: Need) -> list[Pool]:
        """The specialists if there are any. Raises UNAVAILABLE, naming what is missing."""
        pools = self.pools_of(need.kind, need.model)
        if suited := [pool for pool in pools if pool.workers and pool.suits(need)]:
            return [pool for pool in suited if pool.offer.specialities] or suited
        raise SteerlineError(StatusCode.UNAVAILABLE, self._lack(need, pools))

    def pools_of(self, kind: str, model: str) -> list[Pool]:
        return [p for p in self.pools.values() if p.offer.kind == kind and p.offer.model == model]

    def describe(self) -> ListWorkersResponse:
        queues = [
            WorkQueue(
                name=name,
                kind=pool.offer.kind,
                model=pool.offer.model or None,
                waiting_tasks=pool.waiting,
                worker_count=pool.workers,
            )
            for name, pool in self.pools.items()
        ]
        workers = [each.worker for each in self.announcements]
        return ListWorkersResponse(workers=workers, queues=queues, cluster=True)

    def _lack(self, need: Need, pools: list[Pool]) -> str:
        work = f"the model {shown(need.model)}" if need.model else f"{need.kind} tasks"
        if not pools:
            models = dict.fromkeys(filter(None, (p.offer.model for p in self.pools.values())))
            others = f"the live workers serve {', '.join(models)}" if models and need.model else ""
            return f"no worker serves {work}; {others or 'start one with `steerline worker`'}"
        if any(pool.suits(need) for pool in pools):
            return f"no worker serves {work} now: each is draining, or its engine is down"
        missing = need.abilities.difference(*(pool.abilities for pool in pools)) or need.abilities
        return f"no worker serves {work} with the {' and the '.join(sorted(missing))}"


async def read_roster(link: Link) -> Roster:
    """A worker is live while its link is open and its announcement has not expired."""
    (members,) = await link.ask(("SMEMBERS", WORKERS_KEY))
    addresses = [member.decode() for member in members]
    listening = await link.listening(addresses)
    bodies = await link.ask(*(("GET", announcement_key(address)) for address in addresses))
    live = {
        address: Announcement.FromString(body)
        for address, body in zip(addresses, bodies, strict=True)
        if body and address in listening
    }
    if gone := [address for address in addresses if address not in listening]:
        link.tell(("SREM", WORKERS_KEY, *gone))
    roster = Roster(live)
    depths = await link.ask(*(("LLEN", queue) for queue in roster.pools))
    for pool, depth in zip(roster.pools.values(), depths, strict=True):
        pool.waiting = depth
    return roster


def _pool(offers: Iterable[Offer]) -> Pool:
    first, taking = next(iter(offers)), [offer for offer in offers if offer.open]
    return Pool(
        first,
        frozenset(first.abilities),
        workers=len(taking),
        slots=sum(offer.slots for offer in taking),
        max_waiting=sum(offer.max_waiting for offer in taking),
    )
