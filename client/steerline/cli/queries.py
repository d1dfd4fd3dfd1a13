"""The commands on catalogues and their generators."""

from collections.abc import AsyncIterator, Sequence
from functools import partial
from itertools import chain
from typing import Any, Final, Literal

from steerline import wording
from steerline.cli.bases import located, models_for_generators
from steerline.cli.exporting import Target, write_records
from steerline.cli.following import see_through
from steerline.cli.gateways import Gateway
from steerline.cli.printing import (
    print_deleted,
    print_listed,
    print_record,
    print_records,
    print_with_parts,
)
from steerline.cli.progress import counted, progress_bar
from steerline.cli.terminal import print_note
from steerline.client import AsyncClient
from steerline.errors import invalid
from steerline.queries import Settings
from steerline.query_columns import read_clicks
from steerline.query_records import catalogue_record, catalogue_variant_record, listed_record
from steerline.records import Record, variant_record
from steerline.tables import Table
from steerline.v1.jobs_pb2 import Job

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
        job = await client.queries.train(name, **settings)
        await see_through(gateway, client, job, print_trained, wait, as_json)


async def print_trained(client: AsyncClient, job: Job, as_json: bool) -> None:
    await _print_catalogue(client, job.subject, as_json)
    print_note(f"`steerline queries precompute {job.subject}` stores their queries.")


async def precompute(
    gateway: Gateway, name: str, variants: Sequence[str], wait: bool, as_json: bool
) -> None:
    if not gateway.address:
        async with gateway.connect("evaluator") as client:
            gateway = gateway.serving(await _writers_bases(client, name, variants))
    async with gateway.connect_to_all() as client:
        job = await client.queries.precompute(name, variants)
        await see_through(gateway, client, job, print_precomputed, wait, as_json)


async def models_for_precomputing(client: AsyncClient, job: Job) -> list[str]:
    return await _writers_bases(client, job.subject, [step.name for step in job.steps])


async def print_precomputed(client: AsyncClient, job: Job, as_json: bool) -> None:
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
    print_listed(found, "catalogues", "queries import", as_json)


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


async def _writers_bases(client: AsyncClient, name: str, variants: Sequence[str]) -> list[str]:
    own = (await client.queries.get(name)).variants
    chosen = [v for v in own if (v.variant.name in variants if variants else v.latest)]
    return await models_for_generators(client, [each.variant.queries for each in chosen])


async def _print_catalogue(client: AsyncClient, name: str, as_json: bool) -> None:
    catalogue = await client.queries.get(name)
    variants = list(map(catalogue_variant_record, catalogue.variants))
    print_with_parts(catalogue_record(catalogue), "variants", variants, as_json)
