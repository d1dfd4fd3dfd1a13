"""The work of `steerline experiments`."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager

from steerline import experiment_records as records
from steerline.cli import experiment_designs as designs
from steerline.cli.experiment_results import print_analysis, print_experiment, print_plan
from steerline.cli.exporting import Target, write_records
from steerline.cli.gateways import Gateway
from steerline.cli.printing import print_deleted, print_listed, print_record
from steerline.cli.progress import counted
from steerline.cli.terminal import print_json, print_note
from steerline.experiment_columns import read_counts, read_events
from steerline.experiments import AsyncExperiments
from steerline.records import Record
from steerline.tables import Table
from steerline.v1.experiment_analysis_pb2 import ExperimentAnalysis
from steerline.v1.experiments_pb2 import Experiment


async def plan(
    gateway: Gateway,
    fractions: Mapping[str, str | None],
    like: str | None,
    weights: Sequence[float],
    users_per_day: float | None,
    as_json: bool,
) -> None:
    given: Record = {name: designs.fraction(name, text) for name, text in fractions.items()}
    async with _experiments(gateway) as experiments:
        plan = await experiments.plan(
            like=like, weights=weights, users_per_day=users_per_day, **given
        )
    if as_json:
        print_json(records.plan_record(plan))
    else:
        print_plan(plan)


async def create(
    gateway: Gateway,
    name: str,
    options: designs.Options,
    description: str | None,
    simulated: bool,
    as_json: bool,
) -> None:
    design = designs.launched(options)
    async with _experiments(gateway) as experiments:
        made = await experiments.create(name, design, description=description, simulated=simulated)
    _print_experiment(made, as_json)


async def change(gateway: Gateway, name: str, options: designs.Options, as_json: bool) -> None:
    async with _experiments(gateway) as experiments:
        last = (await experiments.get(name)).phases[-1]
        changed = await experiments.start_phase(name, designs.launched(options, last.design))
    _print_experiment(changed, as_json)
    if changed.phases[-1].number == last.number:
        print_note("The design is the same, so no new phase has started.")


async def show(gateway: Gateway, name: str, as_json: bool) -> None:
    async with _experiments(gateway) as experiments:
        _print_experiment(await experiments.get(name), as_json)


async def switch(gateway: Gateway, name: str, arm: str, on: bool, as_json: bool) -> None:
    async with _experiments(gateway) as experiments:
        _print_experiment(await experiments.switch_arm(name, arm, on=on), as_json)


async def end(gateway: Gateway, name: str, keep: str | None, as_json: bool) -> None:
    async with _experiments(gateway) as experiments:
        _print_experiment(await experiments.end(name, keep=keep), as_json)


async def print_list(gateway: Gateway, as_json: bool) -> None:
    async with _experiments(gateway) as experiments:
        found = [records.experiment_record(each) async for each in experiments.list()]
    rows = found if as_json else list(map(_brief, found))
    print_listed(rows, "experiments", "experiments create", as_json)


async def delete(gateway: Gateway, name: str, force: bool, as_json: bool) -> None:
    async with _experiments(gateway) as experiments:
        await experiments.delete(name, force=force)
    print_deleted("experiment", name, as_json)


async def assign(gateway: Gateway, name: str, user_id: str, as_json: bool) -> None:
    async with _experiments(gateway) as experiments:
        assignment = await experiments.assign(name, user_id)
    print_record(records.assignment_record(assignment), as_json)


async def import_events(
    gateway: Gateway, name: str, table: Table, date_format: str | None, as_json: bool
) -> None:
    async with _experiments(gateway) as experiments:
        # Batches are stored one by one, so a bad row must be found before the first is.
        for label, validate_only in (("Checking", True), ("Importing", False)):
            with counted(read_events(table, date_format), label) as events:
                reply = await experiments.report(name, events, validate_only=validate_only)
    counts = {"stored": reply.stored_count, "duplicates": reply.duplicate_count}
    print_record(counts, as_json)
    if count := reply.earlier_phase_count:
        print_note(f"{count:,} impression(s) count in an earlier phase; see `results --phase`.")
    if count := reply.after_end_count:
        print_note(f"{count:,} impression(s) came after the experiment's end, and do not count.")


async def results(
    gateway: Gateway, name: str, phase: int | None, daily: bool, as_json: bool
) -> None:
    async with _experiments(gateway) as experiments:
        _print_analysis(await experiments.analyze(name, phase=phase), daily, as_json)


async def analyze(
    gateway: Gateway,
    table: Table,
    options: designs.Options,
    fixed_horizon: bool,
    daily: bool,
    as_json: bool,
) -> None:
    design = designs.for_table(options)
    async with _experiments(gateway) as experiments:
        with counted(read_counts(table, options["date_format"]), "Reading") as rows:
            found = await experiments.analyze_counts(rows, design, fixed_horizon=fixed_horizon)
    _print_analysis(found, daily, as_json)


async def export(
    gateway: Gateway, name: str, what: str, phase: int | None, target: Target, as_json: bool
) -> None:
    async def found() -> AsyncIterator[Record]:
        if what == "sums":
            for record in records.sum_records(await experiments.analyze(name, phase=phase)):
                yield record
            return
        label = {"simulated": True} if (await experiments.get(name)).simulated else {}
        async for event in experiments.list_events(name):
            yield records.event_record(event) | label

    async with _experiments(gateway) as experiments:
        await write_records(target, found(), as_json)


@asynccontextmanager
async def _experiments(gateway: Gateway) -> AsyncIterator[AsyncExperiments]:
    async with gateway.connect("evaluator") as client:
        yield client.experiments


def _print_experiment(experiment: Experiment, as_json: bool) -> None:
    if as_json:
        print_json(records.experiment_record(experiment))
    else:
        print_experiment(experiment)


def _print_analysis(analysis: ExperimentAnalysis, daily: bool, as_json: bool) -> None:
    if as_json:
        print_json(records.analysis_record(analysis))
    else:
        print_analysis(analysis, daily)


def _brief(record: Record) -> Record:
    return {
        **{key: record[key] for key in ("name", "state", "phase")},
        "arms": [arm["name"] + "(off)" * (not arm["on"]) for arm in record["arms"]],
        "traffic": "simulated" if record["simulated"] else None,
        "created": record["created"],
    }
