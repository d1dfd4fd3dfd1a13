"""A run's second step: every metric measures every output."""

from collections.abc import AsyncGenerator, Sequence

from sqlalchemy import Connection

from steerline.v1.prompts_pb2 import Example
from steerline.v1.scorer_pb2 import Measurements
from steerline_server.jobs.base import Progress
from steerline_server.jobs.patience import patiently
from steerline_server.scoring.scoring import Scoring
from steerline_server.store import outputs, run_rows, runs, scores
from steerline_server.store.database import Store
from steerline_server.store.run_rows import Stored
from steerline_server.store.runs import Plan


class Measuring:
    name = runs.MEASURE

    def __init__(self, store: Store, plan: Plan, scoring: Scoring) -> None:
        self._store = store
        self._plan = plan
        self._scoring = scoring

    @property
    def in_flight(self) -> int:
        # Beside those that are measured, the last is saved and the next is read.
        return self._scoring.host.width + 2

    async def chunks(self) -> AsyncGenerator[list[Stored], None]:
        size = self._scoring.chunk_size(self._plan.metrics)
        # All variants together, so that they share the work on each prompt's references.
        for positions in self._plan.windows(max(1, size // self._plan.widest_row)):
            if chunk := await self._store.read(run_rows.unmeasured, self._plan, positions):
                yield chunk

    async def work(self, chunk: list[Stored]) -> Sequence[Measurements]:
        examples = list(map(_example, chunk))
        return await patiently(
            lambda: self._scoring.measure(self._plan.metrics, examples, with_scores=True)
        )

    def save(
        self, db: Connection, chunk: list[Stored], outcome: Sequence[Measurements]
    ) -> Progress:
        scores.add(db, self._plan, [stored.id for stored in chunk], outcome)
        return Progress(len(chunk), sum(outcome[0].failed))


def _example(stored: Stored) -> Example:
    example = Example(prompt=stored.prompt, **outputs.outcome(stored.output))
    if stored.entry.variant.HasField("references"):
        # Against itself, a reference would be perfect.
        del example.prompt.references[:1]
    return example
