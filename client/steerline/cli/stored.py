"""The commands that create, import, list and delete."""

import re
from collections.abc import AsyncIterator, Mapping
from typing import Any

from steerline import records
from steerline.catalogue import Catalogue
from steerline.cli.gateways import Gateway
from steerline.cli.printing import print_deleted, print_listed, print_record, print_records
from steerline.cli.progress import counted
from steerline.cli.terminal import print_note
from steerline.columns import read_imported, read_prompts
from steerline.evaluator import AsyncEvaluator
from steerline.records import Record
from steerline.requests import knows_methods
from steerline.tables import Table

_LISTS: Mapping[str, tuple[Any, Any]] = {
    "variants": (AsyncEvaluator.list_variants, records.variant_record),
    "prompt sets": (AsyncEvaluator.list_prompt_sets, records.prompt_set_record),
    "runs": (AsyncEvaluator.list_runs, records.run_record),
    "jobs": (AsyncEvaluator.list_jobs, records.job_record),
}
_FIRST_STEPS = {
    "variants": "variants create",
    "prompt sets": "prompts import",
    "runs": "runs create",
    "jobs": "runs create",
}


async def create_variant(
    gateway: Gateway, name: str, recipe: dict[str, Any], as_json: bool
) -> None:
    # Only an engine knows a plug-in's parameters.
    engine = not knows_methods(Catalogue(), {"methods": recipe["methods"]})
    engine &= gateway.may_have_plugins
    gateway = gateway.serving([recipe["model"]] if recipe["model"] else [])
    async with gateway.connect(None if engine else "evaluator") as client:
        variant = await client.evaluator.create_variant(name, **recipe)
    print_record(records.variant_record(variant), as_json)


async def show_variant(gateway: Gateway, name: str, as_json: bool) -> None:
    async with gateway.evaluator() as evaluator:
        print_record(records.variant_record(await evaluator.get_variant(name)), as_json)


async def show_prompt_set(gateway: Gateway, name: str, as_json: bool) -> None:
    async with gateway.evaluator() as evaluator:
        print_record(records.prompt_set_record(await evaluator.get_prompt_set(name)), as_json)


async def import_prompts(gateway: Gateway, table: Table, name: str | None, as_json: bool) -> None:
    name = name or re.sub(r"[^\w.-]+", "-", table.stem).strip("_.-")[:64]
    async with gateway.evaluator() as evaluator:
        with counted(read_prompts(table), "Importing") as prompts:
            prompt_set = await evaluator.create_prompt_set(name, prompts)
    print_record(records.prompt_set_record(prompt_set), as_json)


async def import_outputs(
    gateway: Gateway, table: Table, prompt_set: str, variant: str | None, as_json: bool
) -> None:
    async with gateway.evaluator() as evaluator:
        with counted(read_imported(table, variant), "Importing") as outputs:
            imports = await evaluator.import_outputs(prompt_set, outputs)
    found = [
        {
            "variant": each.variant,
            "outputs": each.output_count,
            "samples": each.samples,
            "missing": each.missing_count,
        }
        for each in imports
    ]
    print_records(found, as_json)
    if any(each.missing_count for each in imports):
        print_note("Each prompt whose output is missing counts as a failure in a run.")


async def listed(evaluator: AsyncEvaluator, what: str) -> AsyncIterator[Record]:
    fetch, to_record = _LISTS[what]
    async for message in fetch(evaluator):
        yield to_record(message)


async def print_list(gateway: Gateway, what: str, as_json: bool) -> None:
    async with gateway.evaluator() as evaluator:
        found = [record async for record in listed(evaluator, what)]
    print_listed(found, what, _FIRST_STEPS[what], as_json)


async def delete(
    gateway: Gateway, what: str, name: str, options: Mapping[str, bool], as_json: bool
) -> None:
    async with gateway.evaluator() as evaluator:
        await getattr(evaluator, f"delete_{what.replace(' ', '_')}")(name, **options)
    print_deleted(what, name, as_json)
