"""`steerline jobs`, for every kind of job."""

from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple

from steerline.cli import queries, running, training
from steerline.cli.following import PrintResult, follow
from steerline.cli.gateways import Gateway
from steerline.cli.printing import print_record
from steerline.client import AsyncClient
from steerline.records import job_record
from steerline.v1.jobs_pb2 import Job


class _Kind(NamedTuple):
    models: Callable[[AsyncClient, Job], Awaitable[Sequence[str]]]
    """Those that a private gateway must have to go on with it."""
    print_result: PrintResult
    generates: bool


_KINDS = {
    "run": _Kind(running.models_for, running.print_result, generates=True),
    "training": _Kind(training.models_for, training.print_result, generates=False),
    "queries": _Kind(training.models_for, queries.print_trained, generates=False),
    "precompute": _Kind(queries.models_for_precomputing, queries.print_precomputed, generates=True),
}


async def show(gateway: Gateway, name: str, as_json: bool) -> None:
    async with gateway.evaluator() as evaluator:
        print_record(job_record(await evaluator.get_job(name)), as_json)


async def cancel(gateway: Gateway, name: str, as_json: bool) -> None:
    async with gateway.evaluator() as evaluator:
        print_record(job_record(await evaluator.cancel_job(name)), as_json)


async def wait(gateway: Gateway, name: str, as_json: bool) -> None:
    async with gateway.connect("evaluator") as client:
        job = await client.evaluator.get_job(name)
        await follow(gateway, client.evaluator, job, watching=True)
        await _KINDS[job.kind].print_result(client, job, as_json)


async def resume(gateway: Gateway, name: str, as_json: bool) -> None:
    async with gateway.connect("evaluator") as client:
        job = await client.evaluator.get_job(name)
        kind = _KINDS[job.kind]
        gateway = gateway.serving(await kind.models(client, job))
    connected = gateway.connect_to_all() if kind.generates else gateway.connect("evaluator")
    async with connected as client:
        await follow(gateway, client.evaluator, await client.evaluator.resume_job(name))
        await kind.print_result(client, job, as_json)
