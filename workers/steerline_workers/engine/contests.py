"""A request with a reranker: its candidates are written as requests of their own, then judged."""

import time
from collections.abc import Generator, Sequence

from steerline.v1.engine_pb2 import EngineEvent
from steerline.v1.generation_pb2 import GenerateResponse, Output
from steerline_workers.engine.generation import Generation, duration
from steerline_workers.engine.outbox import Outbox, failure_of
from steerline_workers.methods.trained import Reranker


class Contest:
    def __init__(
        self, request_id: str, entries: Sequence[Generation], n: int, stream: bool
    ) -> None:
        self.id, self.entries, self._n, request = request_id, entries, n, entries[0].request
        self._reranker = next(each for each in request.controls if isinstance(each, Reranker))
        self._results: dict[str, GenerateResponse] = {}
        self._judging: Generator[None, None, list[Output]] | None = None
        self._outbox = Outbox(request_id, request, 0 if stream else None, streams=False)
        self._arrived = time.monotonic()

    @property
    def has_work(self) -> bool:
        return bool(self._judging) and self._reranker.is_ready

    def hear(self, event: EngineEvent) -> None:
        """An entry's outcome."""
        if event.HasField("failure"):
            self._outbox.outcome = event.failure
            return
        self._results[event.request_id] = event.update.result
        if len(self._results) == len(self.entries):
            outputs = [each for entry in self.entries for each in self._results[entry.id].outputs]
            self._judging = self._reranker.rank(outputs)

    def work(self) -> None:
        assert self._judging
        try:
            next(self._judging)
        except StopIteration as done:
            self._outbox.outcome = self._result(done.value[: self._n])
        except Exception as error:
            self._outbox.outcome = failure_of(error, self.id)

    def outcome(self) -> EngineEvent | None:
        return self._outbox.news(0, (), ())

    def _result(self, outputs: Sequence[Output]) -> GenerateResponse:
        result = self._results[self.entries[0].id]
        spent = time.monotonic() - self._arrived - result.queue_time.ToTimedelta().total_seconds()
        return GenerateResponse(
            outputs=outputs,
            model=result.model,
            seed=result.seed,
            prompt_tokens=result.prompt_tokens,
            reused_prompt_tokens=result.reused_prompt_tokens,
            generated_tokens=sum(len(output.token_ids) for output in outputs),
            queue_time=result.queue_time,
            compute_time=duration(max(spent, 0)),
            first_token_time=result.first_token_time,
            request_id=self.id,
        )


class Contests(dict[str, Contest]):
    """By request. Its work is a slice of the oldest one that is being judged."""

    @property
    def has_work(self) -> bool:
        return any(contest.has_work for contest in self.values())

    def work(self) -> None:
        next(contest for contest in self.values() if contest.has_work).work()
