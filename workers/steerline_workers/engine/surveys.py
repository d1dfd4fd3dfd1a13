"""Requests whose methods must see the encoder's output for the prompt before they can prepare."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

from steerline.v1.generation_pb2 import PRIORITY_BATCH
from steerline_workers.engine.intake import Submission
from steerline_workers.engine.rows import Encoded, Unencoded
from steerline_workers.engine.transfers import Fence


@dataclass(eq=False)
class Survey:
    submission: Submission
    wanted: Unencoded
    outcome: Encoded | Exception | None = None


class Surveys(dict[str, Survey]):
    """By request. Its work is one layer of the encoder, for a batch of one model's prompts."""

    def __init__(self, prompt_chunk: int) -> None:
        super().__init__()
        self._prompt_chunk = prompt_chunk
        self._layers: Iterator[bool] = iter(())

    @property
    def has_work(self) -> bool:
        return bool(self)

    def work(self) -> None:
        if not next(self._layers, False) and (batch := self._next_batch()):
            self._layers = self._encode(batch)

    def _next_batch(self) -> list[Survey]:
        waiting = [each for each in self.values() if each.outcome is None]
        waiting.sort(key=lambda each: each.submission.message.priority == PRIORITY_BATCH)
        batch, budget = [], self._prompt_chunk
        for survey in waiting:
            if survey.wanted.model is waiting[0].wanted.model and budget > 0:
                batch.append(survey)
                budget -= len(survey.wanted.feed.tokens)
        return batch

    @staticmethod
    def _encode(batch: list[Survey]) -> Iterator[bool]:
        model, start = batch[0].wanted.model, time.monotonic()
        layers = model.encode([survey.wanted.feed for survey in batch])
        try:
            while True:
                next(layers)
                # A slice is timed by the host.
                Fence(model.device).wait()
                yield True
        except StopIteration as done:
            for survey, states in zip(batch, done.value, strict=True):
                survey.outcome = Encoded(states, time.monotonic() - start)
        except Exception as error:
            for survey in batch:
                survey.outcome = error
