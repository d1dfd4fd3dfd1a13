"""RatingService. The rater is always the owner of the call's key."""

from steerline.v1.rating_pb2 import (
    Assignment,
    GetAssignmentRequest,
    GetQueueRequest,
    LeaseItemsRequest,
    LeaseItemsResponse,
    ListQueuesRequest,
    ListQueuesResponse,
    Queue,
    SubmitRatingRequest,
)
from steerline_server.gateway.access import identity
from steerline_server.store import queues, submissions
from steerline_server.store.database import Store


class RatingService:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def ListQueues(self, request: ListQueuesRequest) -> ListQueuesResponse:
        return ListQueuesResponse(queues=await self._store.read(queues.list_queues, _rater()))

    async def GetQueue(self, request: GetQueueRequest) -> Queue:
        return await self._store.read(queues.get_queue, _rater(), request)

    async def LeaseItems(self, request: LeaseItemsRequest) -> LeaseItemsResponse:
        return await self._store.write(queues.lease, _rater(), request)

    async def GetAssignment(self, request: GetAssignmentRequest) -> Assignment:
        return await self._store.read(queues.get_assignment, _rater(), request)

    async def SubmitRating(self, request: SubmitRatingRequest) -> Assignment:
        return await self._store.write(submissions.submit, _rater(), request)


def _rater() -> str:
    return identity.get().owner
