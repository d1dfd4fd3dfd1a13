"""The same closed loop straight on the engine, which shows what the gateway and gRPC cost."""

import gc
import time

import torch

from benchmarks.speed.systems.base import System
from benchmarks.speed.tasks import Reply, Run, Task, request_options
from steerline.requests import build_request
from steerline_workers.config import EngineConfig
from steerline_workers.engine.engine import Engine


class InProcess(System):
    def __init__(self, model: str, threads: int, device: str) -> None:
        # As the engine's own process does.
        torch.set_flush_denormal(True)
        self._engine = Engine(
            EngineConfig(models=[model], threads=threads, device=device, reuse_share=0)
        )
        gc.collect()
        gc.freeze()

    def run(self, task: Task) -> Run:
        engine, start = self._engine, time.perf_counter()
        sent: list[float] = []
        waits: dict[int, float] = {}
        replies: list[Reply] = []
        while len(replies) < len(task.jobs):
            for job in task.jobs[len(sent) : len(replies) + task.clients]:
                options = request_options(task.method, job)
                request = build_request(engine.catalogue, job.prompt, options)
                sent.append(time.perf_counter())
                engine.submit(str(len(sent) - 1), request, stream=True)
            for event in engine.step().events:
                if event.HasField("failure"):
                    raise SystemExit(event.failure.message)
                index = int(event.request_id)
                wait = waits.setdefault(index, time.perf_counter() - sent[index])
                if outputs := event.update.result.outputs:
                    replies.append(Reply(task.jobs[index], len(outputs[0].token_ids), wait))
        return Run(time.perf_counter() - start, replies)
