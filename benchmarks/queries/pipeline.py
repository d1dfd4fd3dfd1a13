"""The suggester and the engine in one process, as a gateway drives them."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

import torch

from steerline.v1.generation_pb2 import GenerateRequest, GenerateResponse
from steerline.v1.queries_pb2 import QUERY_ARM_GENERATED, CatalogueItem, ItemQueries, QueryGenerator
from steerline.v1.scorer_pb2 import SuggestTask
from steerline_evaluators.config import ScoringConfig
from steerline_evaluators.controllers.files import digest_of, read_card
from steerline_workers.config import EngineConfig
from steerline_workers.engine.engine import Engine
from steerline_workers.queries.suggesting import Suggester


class Pipeline:
    def __init__(self, home: Path) -> None:
        torch.set_flush_denormal(True)
        self._shelf = home / "shelf"
        self.config = ScoringConfig(controller_cache=self._shelf)
        self.suggester = Suggester(self.config)
        self._engines: dict[str, Engine] = {}
        self._copies: dict[Path, Path] = {}

    def shelve(self, file: Path) -> Path:
        if file not in self._copies:
            self._shelf.mkdir(parents=True, exist_ok=True)
            self._copies[file] = self._shelf / f"{digest_of(file)}.safetensors"
            if not self._copies[file].exists():
                shutil.copy(file, self._copies[file])
        return self._copies[file]

    def drafted(
        self, arm: int, files: Mapping[str, Path], items: Sequence[CatalogueItem], **settings
    ) -> SuggestTask:
        """`files` are by role."""
        generator = QueryGenerator(arm=arm, **{role: role for role in files}, **settings)
        digests = {role: self.shelve(file).stem for role, file in files.items()}
        task = SuggestTask(generator=generator, digests=digests, items=items, n=5)
        if arm == QUERY_ARM_GENERATED:
            task.drafts.extend(self.suggester.draft(task))
        return task

    def answer(self, writer: Path, tasks: Sequence[SuggestTask]) -> None:
        drafts = [draft for task in tasks for draft in task.drafts]
        replies = iter(self.generate(writer, [r for draft in drafts for r in draft.requests]))
        for draft in drafts:
            draft.replies.extend([next(replies) for _ in draft.requests])

    def task(self, arm: int, files: Mapping[str, Path], *arguments, **settings) -> SuggestTask:
        """The generated arm's comes with the engine's replies."""
        task = self.drafted(arm, files, *arguments, **settings)
        if task.drafts:
            self.answer(files["writer"], [task])
        return task

    def suggest(self, *arguments, **settings) -> list[ItemQueries]:
        return self.suggester.suggest(self.task(*arguments, **settings))

    def generate(self, writer: Path, requests: Sequence[GenerateRequest]) -> list[GenerateResponse]:
        if (base := read_card(writer).base.name) not in self._engines:
            config = EngineConfig(models=[base], controller_cache=self._shelf, max_waiting=100_000)
            self._engines[base] = Engine(config)
        engine, digest = self._engines[base], self.shelve(writer).stem
        replies = [GenerateResponse()] * len(requests)
        for number, request in enumerate(requests):
            request.controller_digests["writer"] = digest
            engine.submit(str(number), request)
        while engine.busy:
            for event in engine.step().events:
                if event.HasField("failure"):
                    raise RuntimeError(event.failure.message)
                replies[int(event.request_id)] = event.update.result
        return replies
