"""What a request's caller hears: pieces of its texts as they settle, then its outcome."""

import logging
from collections import defaultdict
from collections.abc import Sequence

import torch
from grpc import StatusCode

from steerline.errors import SteerlineError
from steerline.v1.engine_pb2 import EngineEvent, Failure
from steerline.v1.generation_pb2 import GenerateResponse, Piece, StreamGenerateResponse
from steerline_evaluators.controllers.shelf import Missing
from steerline_workers.engine.rows import Request, Row

logger = logging.getLogger(__name__)


class Outbox:
    def __init__(
        self, request_id: str, request: Request, interval: float | None, *, streams: bool
    ) -> None:
        """`interval` is None unless the caller wants pieces; some searches have them only last."""
        self._id, self._request, self._interval = request_id, request, interval
        self._streams = streams and interval is not None
        self._sent = defaultdict[int, int](int)
        self._next_message = 0.0
        self.outcome: GenerateResponse | Failure | None = None

    def news(self, now: float, rows: Sequence[Row], finished: Sequence[Row]) -> EngineEvent | None:
        outcome = self.outcome
        if outcome is None:
            if not self._streams or now < self._next_message:
                return None
            texts = self._settled_texts(rows, finished)
        elif isinstance(outcome, Failure):
            return EngineEvent(request_id=self._id, failure=outcome)
        else:
            streamed = self._interval is not None
            texts = {index: each.text for index, each in enumerate(outcome.outputs) if streamed}
        pieces = []
        for index, text in texts.items():
            if len(text) > self._sent[index]:
                pieces.append(Piece(index=index, text=text[self._sent[index] :]))
                self._sent[index] = len(text)
        if not pieces and outcome is None:
            return None
        self._next_message = now + (self._interval or 0)
        update = StreamGenerateResponse(pieces=pieces, result=outcome)
        return EngineEvent(request_id=self._id, update=update)

    def _settled_texts(self, rows: Sequence[Row], finished: Sequence[Row]) -> dict[int, str]:
        clean_up, controls = self._request.vocabulary.clean_up, self._request.controls
        texts = {row.index: clean_up(row.text, finished=True) for row in finished}
        for row in rows:
            held = max((control.unsettled(row.text) for control in controls), default=0)
            texts[row.index] = clean_up(row.text[: len(row.text) - held], finished=False)
        return texts


def failure_of(error: Exception, request_id: str) -> Failure:
    if isinstance(error, SteerlineError):
        missing = error.digests if isinstance(error, Missing) else ()
        return Failure(code=error.code.name, message=error.message, missing=missing)
    if isinstance(error, torch.OutOfMemoryError):
        logger.warning("A request found no free GPU memory", extra={"request_id": request_id})
        message = "the GPU ran out of memory; retry, or lower the server's cache_size"
        return Failure(code=StatusCode.RESOURCE_EXHAUSTED.name, message=message)
    logger.error("A request failed", extra={"request_id": request_id}, exc_info=error)
    message = f"request {request_id} failed with {type(error).__name__}; the server's log has more"
    return Failure(code=StatusCode.INTERNAL.name, message=message)
