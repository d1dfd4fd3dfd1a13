"""Steerline as its users meet it: closed-loop streaming clients of a real server."""

import asyncio
import time
from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial
from itertools import cycle
from tempfile import TemporaryDirectory

from benchmarks.serving import closed_loop, start_server
from benchmarks.speed.controllers import files_for, steerline
from benchmarks.speed.systems.base import System
from benchmarks.speed.tasks import Job, Reply, Run, Task, request_options
from steerline import AsyncClient


class ThroughGrpc(System):
    def __init__(self, model: str, threads: int, device: str, precision: str = "auto") -> None:
        self._model, self._stack = model, ExitStack()
        self._home = self._stack.enter_context(TemporaryDirectory())
        options = "--home", self._home, "--device", device, "--threads", str(threads)
        server = start_server(
            *options, "--precision", precision, "--only", "generation", "--model", model
        )
        self._address, self.process = self._stack.enter_context(server)
        # One loop for all runs, as gRPC reports on cancelled calls after they end.
        self._loop = self._stack.enter_context(asyncio.Runner())

    def warm_up(self, task: Task) -> None:
        for name, file in files_for(task, self._model).items():
            options = "--name", name, "--model", self._model
            steerline(self._home, "controllers", "import", file, *options)
        super().warm_up(task)

    def run(self, task: Task) -> Run:
        return self._loop.run(self._run(task))

    def close(self) -> None:
        self._stack.close()

    async def _run(self, task: Task) -> Run:
        async with AsyncClient(self._address) as client, asyncio.TaskGroup() as group:
            # Connects before the clock starts.
            await client.list_models()
            if other := task.beside:
                background = group.create_task(stream_all(client, other, cycle(other.jobs)))
                # Lets the other side get past its prompts and up to speed.
                await asyncio.sleep(1)
            start = time.perf_counter()
            replies = await stream_all(client, task, task.jobs)
            seconds = time.perf_counter() - start
            if other:
                background.cancel()
        return Run(seconds, replies)


async def stream_all(client: AsyncClient, task: Task, jobs: Iterable[Job]) -> list[Reply]:
    return await closed_loop(partial(_stream, client, task.method), jobs, task.clients)


async def _stream(client: AsyncClient, method: str, job: Job) -> Reply:
    start, wait = time.perf_counter(), None
    async for update in client.stream(job.prompt, **request_options(method, job)):
        wait = wait or time.perf_counter() - start
        result = update.result
    return Reply(job, len(result.outputs[0].token_ids), wait)
