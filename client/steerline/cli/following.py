"""Follows a job on a progress bar, and prints what it has made."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import aclosing

from steerline.cli.gateways import Gateway
from steerline.cli.printing import print_record
from steerline.cli.progress import progress_bar
from steerline.cli.terminal import print_note
from steerline.client import AsyncClient
from steerline.errors import unable
from steerline.evaluator import AsyncEvaluator, require_success
from steerline.records import job_record
from steerline.v1.jobs_pb2 import JOB_STATE_WAITING, Job

PrintResult = Callable[[AsyncClient, Job, bool], Awaitable[None]]


async def see_through(
    gateway: Gateway,
    client: AsyncClient,
    job: Job,
    print_result: PrintResult,
    wait: bool,
    as_json: bool,
) -> None:
    if not wait:
        return print_record(job_record(job), as_json)
    await follow(gateway, client.evaluator, job)
    await print_result(client, job, as_json)


async def follow(
    gateway: Gateway, evaluator: AsyncEvaluator, job: Job, *, watching: bool = False
) -> None:
    """Returns once the job has succeeded. One that is only `watching` does none of its work."""
    resume = f"`steerline jobs resume {job.name}` goes on with it"
    try:
        with progress_bar() as progress:
            steps = [step for step in job.steps if step.total_count]
            bars = {s.name: progress.add_task(_label(s.name), total=s.total_count) for s in steps}
            async with aclosing(evaluator.watch_job(job.name)) as states:
                async for job in states:
                    if watching and not gateway.address and job.state == JOB_STATE_WAITING:
                        raise unable(f"no process works on job {job.name}; {resume}")
                    for step in job.steps:
                        if step.name in bars:
                            progress.update(bars[step.name], completed=step.done_count)
    except asyncio.CancelledError:
        if gateway.address or watching:
            print_note(f"Job {job.name} goes on; `steerline jobs cancel {job.name}` stops it.")
        else:
            print_note(f"Job {job.name} keeps what it has done; {resume}.")
        raise
    require_success(job)


def _label(step: str) -> str:
    """One that is named after a variant stays as it is."""
    return step.title() if step.isalpha() else step
