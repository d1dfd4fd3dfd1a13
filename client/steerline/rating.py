"""`client.rating`: a rater's own queues. The client's key says who the rater is."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from steerline.blocking import NeverSuspending, blocking
from steerline.requests import build
from steerline.service import ServiceClient
from steerline.v1.rating_pb2 import Assignment, LeaseItemsResponse, ListQueuesResponse, Queue
from steerline.v1.rubrics_pb2 import CRITERION_KIND_PREFERENCE, Answer, Criterion, Judgement

if TYPE_CHECKING:
    from steerline.client import Client

SIDES = ("a", "b")

Value = str | float
Answers = Mapping[str, Value | Sequence[Value]]
"""By criterion. Where an item has two texts, a scale or a category takes a value for each."""


def is_side_by_side(criteria: Sequence[Criterion]) -> bool:
    return any(criterion.kind == CRITERION_KIND_PREFERENCE for criterion in criteria)


def questions(criteria: Sequence[Criterion]) -> list[tuple[Criterion, str]]:
    """Each criterion and side that an item needs an answer for, in order."""
    sides = SIDES if is_side_by_side(criteria) else ("",)
    return [
        (criterion, side)
        for criterion in criteria
        for side in (("",) if criterion.kind == CRITERION_KIND_PREFERENCE else sides)
    ]


def spelled(value: Value) -> str:
    """A point's value as it is stored, so that 4 and 4.0 are one."""
    return value if isinstance(value, str) else repr(float(value) + 0.0).removesuffix(".0")


class AsyncRating(ServiceClient):
    async def list_queues(self) -> list[Queue]:
        return list((await self._ask("ListQueues", ListQueuesResponse)).queues)

    async def get_queue(self, study: str) -> Queue:
        return await self._ask("GetQueue", Queue, study=study)

    async def lease_items(self, study: str, count: int | None = None) -> LeaseItemsResponse:
        return await self._ask("LeaseItems", LeaseItemsResponse, study=study, count=count)

    async def get_assignment(self, study: str, number: int) -> Assignment:
        return await self._ask("GetAssignment", Assignment, study=study, number=number)

    async def submit_rating(
        self,
        study: str,
        assignment: Assignment,
        answers: Answers | None = None,
        *,
        skip: bool = False,
        flag: str | None = None,
    ) -> Assignment:
        """Safe to repeat. To amend, pass the assignment that this or `get_assignment` returned."""
        given = [
            build(Answer, criterion=criterion, side=side, value=spelled(each))
            for criterion, value in (answers or {}).items()
            for side, each in _by_side(value)
        ]
        return await self._ask(
            "SubmitRating",
            Assignment,
            study=study,
            number=assignment.number,
            revision=assignment.revision,
            judgement=build(Judgement, answers=given, skipped=skip, flag=flag),
        )


class Rating:
    """`AsyncRating`'s methods, for the sync client."""

    def __init__(self, client: "Client") -> None:
        self.coroutines = AsyncRating(NeverSuspending(client))

    list_queues = blocking(AsyncRating.list_queues)
    get_queue = blocking(AsyncRating.get_queue)
    lease_items = blocking(AsyncRating.lease_items)
    get_assignment = blocking(AsyncRating.get_assignment)
    submit_rating = blocking(AsyncRating.submit_rating)


def _by_side(value: Value | Sequence[Value]) -> list[tuple[str | None, Value]]:
    if isinstance(value, str) or not isinstance(value, Sequence):
        return [(None, value)]
    return [(chr(ord("a") + at), each) for at, each in enumerate(value)]
