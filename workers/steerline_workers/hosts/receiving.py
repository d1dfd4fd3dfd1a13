"""Puts files on an engine's shelf in a thread, since checking a large one would stall streams."""

from collections import deque
from collections.abc import Iterator
from concurrent import futures

from steerline.v1.engine_pb2 import EngineEvent, FilePart
from steerline.v1.generation_pb2 import GenerateResponse, StreamGenerateResponse
from steerline_evaluators.controllers.shelf import Shelf
from steerline_workers.engine.outbox import failure_of
from steerline_workers.hosts.supply import shelve

_WAIT_SECONDS = 0.005
_WRITTEN = StreamGenerateResponse(result=GenerateResponse())


class Receiver:
    def __init__(self, shelf: Shelf) -> None:
        self._shelf = shelf
        self._writer = futures.ThreadPoolExecutor(1, "shelf")
        self._writes: deque[tuple[str, futures.Future[None]]] = deque()

    @property
    def busy(self) -> bool:
        return bool(self._writes)

    def add(self, request_id: str, part: FilePart) -> None:
        self._writes.append((request_id, self._writer.submit(shelve, self._shelf, part)))

    def receipts(self, *, wait: bool) -> Iterator[EngineEvent]:
        """An engine with nothing else to do may `wait` a moment for the next."""
        if wait:
            futures.wait([self._writes[0][1]], _WAIT_SECONDS)
        while self._writes and self._writes[0][1].done():
            request_id, write = self._writes.popleft()
            if isinstance(error := write.exception(), Exception):
                yield EngineEvent(request_id=request_id, failure=failure_of(error, request_id))
            else:
                yield EngineEvent(request_id=request_id, update=_WRITTEN)
