"""The work of `steerline experiments`."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from steerline import experiment_records as records
from steerline.cli import experiment_designs as designs
from steerline.cli.experiment_results import print_analysis, print_experiment, print_plan
from steerline.cli.exporting import Target, write_records
from steerline.cli.gateways import Gateway
from steerline.cli.progress import counted
from steerline.cli.stored import print_deleted, print_record, print_records
from steerline.cli.terminal import print_json, print_note
from steerline.experiment_columns import read_counts, read_events
from steerline.experiments import AsyncExperiments
from steerline.records import Record
from steerline.tables import Table
from steerline.v1.experiment_analysis_pb2 import ExperimentAnalysis
from steerline.v1.experiments_pb2 import Experiment


@dataclass(frozen=True)
class Commands:
    gateway: Gateway
    as_json: bool

    async def plan(
        self,
        fractions: Mapping[str, str | None],
        like: str | None,
        weights: Sequence[float],
        users_per_day: float | None,
    ) -> None:
        given: Record = {name: designs.fraction(name, text) for name, text in fractions.items()}
        async with self._connect() as experiments:
            plan = await experiments.plan(
                like=like, weights=weights, users_per_day=users_per_day, **given
            )
        if self.as_json:
            print_json(records.plan_record(plan))
        else:
            print_plan(plan)

    async def create(
        self, name: str, options: designs.Options, description: str | None, simulated: bool
    ) -> None:
        design = designs.launched(options)
        await self.manage("create", name, design, description=description, simulated=simulated)

    async def change(self, name: str, options: designs.Options) -> None:
        async with self._connect() as experiments:
            last = (await experiments.get(name)).phases[-1]
            changed = await experiments.start_phase(name, designs.launched(options, last.design))
        self._print_experiment(changed)
        if changed.phases[-1].number == last.number:
            print_note("The design is the same, so no new phase has started.")

    async def manage(self, method: str, *args: Any, **kwargs: Any) -> None:
        """Calls a method of the client that returns an experiment."""
        async with self._connect() as experiments:
            self._print_experiment(await getattr(experiments, method)(*args, **kwargs))

    async def print_list(self) -> None:
        async with self._connect() as experiments:
            found = [records.experiment_record(each) async for each in experiments.list()]
        print_records(found if self.as_json else list(map(_brief, found)), self.as_json)
        if not (found or self.as_json):
            print_note("There are no experiments yet; see `steerline experiments create --help`.")

    async def delete(self, name: str, force: bool) -> None:
        async with self._connect() as experiments:
            await experiments.delete(name, force=force)
        print_deleted("experiment", name, self.as_json)

    async def assign(self, name: str, user_id: str) -> None:
        async with self._connect() as experiments:
            assignment = await experiments.assign(name, user_id)
        print_record(records.assignment_record(assignment), self.as_json)

    async def import_events(self, name: str, table: Table, date_format: str | None) -> None:
        async with self._connect() as experiments:
            # Batches are stored one by one, so a bad row must be found before the first is.
            for label, validate_only in (("Checking", True), ("Importing", False)):
                with counted(read_events(table, date_format), label) as events:
                    reply = await experiments.report(name, events, validate_only=validate_only)
        counts = {"stored": reply.stored_count, "duplicates": reply.duplicate_count}
        print_record(counts, self.as_json)
        if count := reply.earlier_phase_count:
            print_note(f"{count:,} impression(s) count in an earlier phase; see `results --phase`.")
        if count := reply.after_end_count:
            print_note(
                f"{count:,} impression(s) came after the experiment's end, and do not count."
            )

    async def results(self, name: str, phase: int | None, daily: bool) -> None:
        async with self._connect() as experiments:
            self._print_analysis(await experiments.analyze(name, phase=phase), daily)

    async def analyze(
        self, table: Table, options: designs.Options, fixed_horizon: bool, daily: bool
    ) -> None:
        design = designs.for_table(options)
        async with self._connect() as experiments:
            with counted(read_counts(table, options["date_format"]), "Reading") as rows:
                found = await experiments.analyze_counts(rows, design, fixed_horizon=fixed_horizon)
        self._print_analysis(found, daily)

    async def export(self, name: str, what: str, phase: int | None, target: Target) -> None:
        async def found() -> AsyncIterator[Record]:
            if what == "sums":
                for record in records.sum_records(await experiments.analyze(name, phase=phase)):
                    yield record
                return
            label = {"simulated": True} if (await experiments.get(name)).simulated else {}
            async for event in experiments.list_events(name):
                yield records.event_record(event) | label

        async with self._connect() as experiments:
            await write_records(target, found(), self.as_json)

    @asynccontextmanager
    async def _connect(self) -> AsyncIterator[AsyncExperiments]:
        async with self.gateway.connect("evaluator") as client:
            yield client.experiments

    def _print_experiment(self, experiment: Experiment) -> None:
        if self.as_json:
            print_json(records.experiment_record(experiment))
        else:
            print_experiment(experiment)

    def _print_analysis(self, analysis: ExperimentAnalysis, daily: bool) -> None:
        if self.as_json:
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
