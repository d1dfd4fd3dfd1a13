"""`steerline studies` and `steerline agreement`."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any

from steerline import study_records as records
from steerline.cli import study_reports as reports
from steerline.cli.exporting import Target, write_records
from steerline.cli.gateways import Gateway
from steerline.cli.keys import print_issued
from steerline.cli.printing import (
    limited,
    print_deleted,
    print_listed,
    print_with_parts,
)
from steerline.cli.progress import counted
from steerline.cli.terminal import print_json, print_note, print_text
from steerline.rating_columns import Rows, read_ratings, read_rubric
from steerline.records import Record
from steerline.studies import AsyncStudies
from steerline.study_figures import SIMULATED
from steerline.tables import Table
from steerline.v1.agreement_pb2 import Agreement
from steerline.v1.rubrics_pb2 import Criterion
from steerline.v1.studies_pb2 import Study


async def measure(gateway: Gateway, table: Table, as_json: bool) -> None:
    async with _studies(gateway) as studies:
        with counted(read_ratings(table, with_texts=False), "Reading") as rows:
            _print_agreement(await studies.measure_agreement(rows), as_json)


async def print_rubrics(gateway: Gateway, language: str, as_json: bool) -> None:
    async with _studies(gateway) as studies:
        criteria = await studies.list_criteria()
    if as_json:
        print_json(list(map(records.criterion_record, criteria)))
    else:
        print_text("\n\n".join(reports.rubric(criterion, language) for criterion in criteria))


async def create(
    gateway: Gateway, names: Sequence[str], rubric: Rows, request: dict[str, Any], as_json: bool
) -> None:
    criteria: list[str | Criterion] = [*names, *read_rubric(rubric)]
    async with _studies(gateway) as studies:
        _print_study(await studies.create(criteria=criteria, **request), as_json)


async def print_list(gateway: Gateway, as_json: bool) -> None:
    async with _studies(gateway) as studies:
        found = [records.study_record(study) async for study in studies.list()]
    print_listed(found, "studies", "studies create", as_json)


async def show(gateway: Gateway, name: str, as_json: bool) -> None:
    async with _studies(gateway) as studies:
        _print_study(await studies.get(name), as_json)


async def invite(gateway: Gateway, name: str, rater: str, new_key: bool, as_json: bool) -> None:
    async with _studies(gateway) as studies:
        key = await studies.invite_rater(name, rater, new_key=new_key)
    if key.secret or as_json:
        print_issued(key, as_json)
    else:
        print_note(f"{rater} can rate {name} with their key {key.name}; --new-key replaces it.")


async def dismiss(gateway: Gateway, name: str, rater: str, as_json: bool) -> None:
    async with _studies(gateway) as studies:
        await studies.dismiss_rater(name, rater)
        _print_study(await studies.get(name), as_json)


async def import_ratings(
    gateway: Gateway, name: str, table: Table, simulated: bool, as_json: bool
) -> None:
    async with _studies(gateway) as studies:
        with counted(read_ratings(table, with_texts=True), "Importing") as rows:
            study = await studies.import_ratings(name, rows, simulated=simulated)
    _print_study(study, as_json)


async def show_agreement(
    gateway: Gateway, name: str, without: Sequence[str], as_json: bool
) -> None:
    async with _studies(gateway) as studies:
        if (await studies.get(name)).design.simulated:
            print_note(SIMULATED)
        _print_agreement(await studies.get_agreement(name, without_raters=without), as_json)


async def show_results(
    gateway: Gateway, name: str, baseline: str | None, without: Sequence[str], as_json: bool
) -> None:
    async with _studies(gateway) as studies:
        results = await studies.get_results(name, baseline, without_raters=without)
    if as_json:
        print_json(records.results_record(results))
    else:
        reports.print_results(results)


async def show_items(
    gateway: Gateway, name: str, names: Sequence[str], flagged: bool, limit: int, as_json: bool
) -> None:
    item = None
    async with _studies(gateway) as studies:
        study = await studies.get(name)
        items = studies.list_items(name, names=names, flagged_only=flagged)
        async for item in limited(items, limit, "item"):
            if as_json:
                ratings = list(records.answer_records(study, item))
                print_json(records.item_record(item) | {"ratings": ratings})
            else:
                print_text(reports.item_entry(item), end="\n\n")
    if item is None:
        print_note("There is no such item.")


async def export(gateway: Gateway, name: str, history: bool, target: Target, as_json: bool) -> None:
    async def ratings(studies: AsyncStudies) -> AsyncIterator[Record]:
        study = await studies.get(name)
        async for item in studies.list_items(name, history=history):
            for record in records.rating_records(study, item):
                yield record

    async with _studies(gateway) as studies:
        await write_records(target, ratings(studies), as_json)


async def delete(gateway: Gateway, name: str, force: bool, as_json: bool) -> None:
    async with _studies(gateway) as studies:
        await studies.delete(name, force=force)
    print_deleted("study", name, as_json)


@asynccontextmanager
async def _studies(gateway: Gateway) -> AsyncIterator[AsyncStudies]:
    async with gateway.connect("evaluator") as client:
        yield client.studies


def _print_study(study: Study, as_json: bool) -> None:
    raters = list(map(records.rater_record, study.raters))
    print_with_parts(records.study_record(study), "raters", raters, as_json)


def _print_agreement(found: Mapping[str, Agreement], as_json: bool) -> None:
    if as_json:
        print_json({name: records.agreement_record(each) for name, each in found.items()})
    else:
        reports.print_agreement(list(found.values()))
