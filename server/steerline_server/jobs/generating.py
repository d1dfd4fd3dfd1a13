"""A run's first step: each generation variant writes for each prompt."""

import asyncio
import hashlib
from collections.abc import AsyncGenerator, Mapping, Sequence
from importlib.metadata import version
from typing import NamedTuple

from sqlalchemy import Connection

from steerline.errors import SteerlineError
from steerline.v1.generation_pb2 import PRIORITY_BATCH, GenerateRequest, GenerateResponse, ModelInfo
from steerline.v1.prompts_pb2 import Prompt
from steerline.v1.runs_pb2 import RunOutput
from steerline_server.generators import Generator, GeneratorRefuses, follow
from steerline_server.jobs.allowance import Allowance
from steerline_server.jobs.base import Progress
from steerline_server.jobs.patience import is_passing, patiently
from steerline_server.placeholders import fill
from steerline_server.store import outputs, runs
from steerline_server.store.database import Store
from steerline_server.store.outputs import Placed
from steerline_server.store.runs import Entry, Plan

_CHUNK_REQUESTS = 8
_PROMPTS_IN_A_READ = 256


class Task(NamedTuple):
    prompt_position: int
    sample: int
    request: GenerateRequest
    prompt: Prompt


class Chunk(NamedTuple):
    entry: Entry
    tasks: list[Task]


class Generating:
    name = runs.GENERATE

    def __init__(
        self,
        store: Store,
        plan: Plan,
        entries: Sequence[Entry],
        generator: Generator,
        models: Mapping[str, ModelInfo],
        allowance: Allowance,
    ) -> None:
        self._store = store
        self._plan = plan
        self._entries = entries
        self._generator = generator
        self._origins = {name: _origin(model) for name, model in models.items()}
        self._allowance = allowance

    @property
    def in_flight(self) -> int:
        # Twice as many as run, so that one slow request does not leave the batch half empty.
        return 1 + int(2 * self._allowance.limit() // _CHUNK_REQUESTS)

    async def chunks(self) -> AsyncGenerator[Chunk, None]:
        # A variant at a time, so that a costly one does not add to the latency of a cheap one.
        for entry in self._entries:
            for positions in self._plan.windows(_PROMPTS_IN_A_READ):
                tasks = await self._store.read(self._missing, entry, positions)
                for start in range(0, len(tasks), _CHUNK_REQUESTS):
                    yield Chunk(entry, tasks[start : start + _CHUNK_REQUESTS])

    async def work(self, chunk: Chunk) -> list[Placed]:
        async with asyncio.TaskGroup() as group:
            answers = [group.create_task(self._answer(task)) for task in chunk.tasks]
        return [answer.result() for answer in answers]

    def save(self, db: Connection, chunk: Chunk, outcome: list[Placed]) -> Progress:
        outputs.add(db, chunk.entry.output_set_id, outcome)
        return Progress(len(outcome), sum(placed.output.HasField("error") for placed in outcome))

    def _missing(self, db: Connection, entry: Entry, positions: range) -> list[Task]:
        tasks = []
        for position, sample, prompt in runs.unwritten(db, self._plan, entry, positions):
            seed = _seed(self._plan.seed, position, sample)
            request = GenerateRequest(prompt=prompt.text, seed=seed, priority=PRIORITY_BATCH)
            follow(entry.variant.generation, request)
            tasks.append(Task(position, sample, request, prompt))
        return tasks

    async def _answer(self, task: Task) -> Placed:
        request = task.request
        output = RunOutput(
            sample=task.sample, seed=request.seed, origin=self._origins[request.model]
        )
        try:
            fill(request.methods, task.prompt)
            reply = await self._generate(request)
        except GeneratorRefuses:
            raise
        except SteerlineError as error:
            # These say nothing of the prompt, so the job stops and can be resumed.
            if is_passing(error) or error.message.startswith("model: "):
                raise
            output.error = error.message
        else:
            output.text = reply.outputs[0].text
            output.finish_reason = reply.outputs[0].finish_reason
            output.generated_tokens = reply.generated_tokens
            output.latency = reply.compute_time.ToNanoseconds() / 1e9
        return Placed(task.prompt_position, output)

    async def _generate(self, request: GenerateRequest) -> GenerateResponse:
        async with self._allowance:
            return await patiently(lambda: self._generator.Generate(request))


def _seed(run_seed: int, position: int, sample: int) -> int:
    """With one seed for all, every prompt would get the same draws, and intervals would lie."""
    digest = hashlib.sha256(f"{run_seed} {position} {sample}".encode()).digest()
    return int.from_bytes(digest[:4]) >> 1


def _origin(model: ModelInfo) -> dict[str, str]:
    facts = {"revision": model.revision, "precision": model.precision, "device": model.device}
    return {"steerline": version("steerline")} | {key: fact for key, fact in facts.items() if fact}
