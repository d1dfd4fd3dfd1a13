"""The commands on catalogues and their generators."""

from collections.abc import AsyncIterator, Sequence
from functools import partial
from itertools import chain
from typing import Any, Final, Literal

from steerline import wording
from steerline.cli.bases import located, models_for_generators
from steerline.cli.exporting import Target, write_records
from steerline.cli.following import follow
from steerline.cli.gateways import Gateway
from steerline.cli.progress import counted, progress_bar
from steerline.cli.stored import print_deleted, print_record, print_records
from steerline.cli.terminal import print_json, print_note, print_text
from steerline.client import AsyncClient
from steerline.errors import invalid
from steerline.queries import Settings
from steerline.query_columns import read_clicks
from steerline.query_records import catalogue_record, catalogue_variant_record, listed_record
from steerline.records import Record, job_record, variant_record
from steerline.tables import Table
from steerline.v1.jobs_pb2 import Job

TRAINING, PRECOMPUTING = JOB_KINDS = "queries", "precompute"

_BASES: Final = "model", "value_model", "image_model"
_MOST_NOTES = 10


async def import_items(
    gateway: Gateway, name: str, table: Table, options: dict[str, Any], as_json: bool
) -> None:
    async with gateway.connect("evaluator") as client:
        with progress_bar() as progress:
            advance = partial(progress.advance, progress.add_task("Importing", total=None))
            reply = await client.queries.import_items(name, table, on_row=advance, **options)
    counts = {
        kind: getattr(reply, f"{kind}_count")
        for kind in ("added", "changed", "unchanged", "failed")
    }
    failures = [{"line": each.line, "message": each.message} for each in reply.failures]
    print_record(counts | {"failures": failures} if as_json else counts, as_json)
    if failures:
        first, *others = (f"line {each.line}: {each.message}" for each in reply.failures)
        for note in others[:_MOST_NOTES]:
            print_note(note)
        total = sum(counts.values())
        raise invalid(f"{table.path}: {reply.failed_count} of {total} rows were left out; {first}")


async def import_clicks(
    gateway: Gateway, name: str, table: Table, mode: Literal["add", "replace"] | None, as_json: bool
) -> None:
    async with gateway.connect("evaluator") as client:
        with counted(read_clicks(table), "Importing") as rows:
            first = next(rows)
            reply = await client.queries.import_clicks(name, chain([first], rows), mode=mode)
    print_record({"pairs": reply.stored_count, "unknown": reply.unknown_count}, as_json)
    if reply.repeated:
        print_note("This log was imported last, so nothing changed; --replace reads it anew.")
    elif not first.HasField("clicks"):
        print_note("With no clicks column, a row is one click; --column clicks=NAME names one.")
    if reply.unknown_count:
        print_note(
            f"Left out {wording.counted(reply.unknown_count, 'pair')} of items that {name} lacks."
        )


async def train(gateway: Gateway, name: str, settings: Settings, wait: bool, as_json: bool) -> None:
    if not gateway.address:
        for option in _BASES:
            if given := settings[option]:
                settings[option] = located(given)
        # It may train on the models that it is told to serve, and loads none of them.
        gateway = gateway.serving(filter(None, (settings[option] for option in _BASES)))
    async with gateway.connect("evaluator") as client:
        await _see_through(
            gateway, client, await client.queries.train(name, **settings), wait, as_json
        )


async def precompute(
    gateway: Gateway, name: str, variants: Sequence[str], wait: bool, as_json: bool
) -> None:
    gateway = await _for_precomputing(gateway, name, variants)
    async with gateway.connect_to_all() as client:
        job = await client.queries.precompute(name, variants)
        await _see_through(gateway, client, job, wait, as_json)


async def resume(gateway: Gateway, job: Job, as_json: bool) -> None:
    if job.kind == PRECOMPUTING:
        gateway = await _for_precomputing(gateway, job.subject, [step.name for step in job.steps])
        connected = gateway.connect_to_all()
    else:
        async with gateway.connect("evaluator") as client:
            bases = (await client.controllers.get_training(job.name)).models
        connected = gateway.serving(bases).connect("evaluator")
    async with connected as client:
        await _see_through(
            gateway, client, await client.evaluator.resume_job(job.name), True, as_json
        )


async def print_result(client: AsyncClient, job: Job, as_json: bool) -> None:
    if job.kind == TRAINING:
        await _print_catalogue(client, job.subject, as_json)
        print_note(f"`steerline queries precompute {job.subject}` stores their queries.")
        return
    job = await client.evaluator.get_job(job.name)
    made = [{"variant": s.name, "items": s.done_count, "failed": s.failed_count} for s in job.steps]
    print_records(made, as_json)
    for step in (step for step in job.steps if step.failed_count):
        print_note(f"`steerline queries export {step.name} --failed` says why items failed.")


async def create_variant(
    gateway: Gateway, name: str, options: dict[str, Any], as_json: bool
) -> None:
    async with gateway.connect("evaluator") as client:
        print_record(variant_record(await client.queries.create_variant(name, **options)), as_json)


async def print_list(gateway: Gateway, as_json: bool) -> None:
    async with gateway.connect("evaluator") as client:
        found = [catalogue_record(each) async for each in client.queries.list()]
    print_records(found, as_json)
    if not (found or as_json):
        print_note("There are no catalogues yet; see `steerline queries import --help`.")


async def show(gateway: Gateway, name: str, as_json: bool) -> None:
    async with gateway.connect("evaluator") as client:
        await _print_catalogue(client, name, as_json)


async def export(
    gateway: Gateway, variant: str, failed: bool, target: Target, as_json: bool
) -> None:
    async with gateway.connect("evaluator") as client:
        if not (name := (await client.evaluator.get_variant(variant)).queries.catalogue):
            raise invalid(f"{variant} has no catalogue, and so no stored queries")

        async def found() -> AsyncIterator[Record]:
            async for each in client.queries.list_items(name, variant=variant, failed_only=failed):
                yield listed_record(each)

        await write_records(target, found(), as_json)


async def delete(gateway: Gateway, name: str, ids: Sequence[str], as_json: bool) -> None:
    async with gateway.connect("evaluator") as client:
        if ids:
            return print_record({"deleted": await client.queries.delete_items(name, ids)}, as_json)
        await client.queries.delete(name)
    print_deleted("catalogue", name, as_json)


async def _for_precomputing(gateway: Gateway, name: str, variants: Sequence[str]) -> Gateway:
    if gateway.address:
        return gateway
    async with gateway.connect("evaluator") as client:
        own = (await client.queries.get(name)).variants
        chosen = [v for v in own if (v.variant.name in variants if variants else v.latest)]
        generators = [each.variant.queries for each in chosen]
        return gateway.serving(await models_for_generators(client, generators))


async def _see_through(
    gateway: Gateway, client: AsyncClient, job: Job, wait: bool, as_json: bool
) -> None:
    if not wait:
        return print_record(job_record(job), as_json)
    await follow(gateway, client.evaluator, job)
    await print_result(client, job, as_json)


async def _print_catalogue(client: AsyncClient, name: str, as_json: bool) -> None:
    catalogue = await client.queries.get(name)
    variants = list(map(catalogue_variant_record, catalogue.variants))
    if as_json:
        return print_json(catalogue_record(catalogue) | {"variants": variants})
    print_record(catalogue_record(catalogue), as_json)
    if variants:
        print_text("")
        flags = ({key: "yes" * v[key] for key in ("serving", "precomputed")} for v in variants)
        print_records([each | own for each, own in zip(variants, flags, strict=True)], as_json)
