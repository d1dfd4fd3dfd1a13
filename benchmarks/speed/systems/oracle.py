"""A method's plain loop on stock transformers, for those that no installable peer has."""

import time
from collections.abc import Sequence
from functools import partial

import torch

from benchmarks.speed.controllers import files_for
from benchmarks.speed.systems.base import System, in_batches
from benchmarks.speed.tasks import UNSTREAMED, Job, Reply, Run, Task, request_options
from steerline.catalogue import Catalogue
from steerline.requests import build_request
from steerline.v1.generation_pb2 import GenerateRequest
from steerline_evaluators.controllers.files import shipped
from tests.oracles.generate import by_oracle
from tests.oracles.sample import distributions
from tests.oracles.stock import Stock
from tests.oracles.task import Task as OracleTask


class Oracle(System):
    """It draws as transformers does, and leaves out what the tests do to find near-ties."""

    def __init__(self, model: str, threads: int, device: str) -> None:
        torch.set_num_threads(threads)
        self._model, self._stock = model, Stock(model)
        self._stock.controllers = {f"{name}@0": file for name, file in shipped().items()}

    def warm_up(self, task: Task) -> None:
        self._stock.controllers |= files_for(task, self._model)
        super().warm_up(task)

    def run(self, task: Task) -> Run:
        return in_batches(partial(self._generate, task.method), task.jobs, 1)

    def _generate(self, method: str, jobs: Sequence[Job]) -> list[Reply]:
        (job,) = jobs
        request = build_request(Catalogue(), job.prompt, request_options(method, job))
        # Only MuCoCO needs gradients.
        with torch.inference_mode(method != "mucoco"):
            if method not in UNSTREAMED:
                return [self._sample(request, job)]
            (output,) = by_oracle(self._stock, request, notes_edges=False)
        return [Reply(job, len(output.tokens), None)]

    def _sample(self, request: GenerateRequest, job: Job) -> Reply:
        start, wait = time.perf_counter(), None
        task = OracleTask(self._stock, request, notes_edges=False)
        text = task.start
        while len(text.tokens) < job.tokens:
            scores, extend = task.scores(text)
            _, nucleus = distributions(scores, task.methods["sample"])
            text = extend(int(nucleus.multinomial(1)))
            wait = wait or time.perf_counter() - start
        task.written(text)
        return Reply(job, len(text.tokens), wait)
