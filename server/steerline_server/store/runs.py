"""Runs: what each compares, and its results."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import Connection, insert, select

from steerline.errors import invalid, unable
from steerline.v1.metrics_pb2 import Result
from steerline.v1.prompts_pb2 import Prompt
from steerline.v1.runs_pb2 import CreateRunRequest, Run
from steerline.v1.variants_pb2 import Variant
from steerline_server.store import imports, jobs, lookup, outputs, prompt_sets, schema, variants
from steerline_server.store.bulk import insert_all
from steerline_server.store.lookup import Page, Record
from steerline_server.store.schema import output_sets, results, run_metrics, run_variants, runs

JOB_KIND = "run"
GENERATE, MEASURE, COMPARE = "generate", "measure", "compare"
MAX_OUTPUTS = 2_000_000

Unwritten = tuple[int, int, Prompt]
"""An output's prompt position and sample, and its prompt."""

_WRITERS = ("generation", "queries")


class ChosenMetric(NamedTuple):
    spec: str
    name: str
    params: dict[str, Any]
    signature: str
    suffix: str
    """What follows its scores' names."""


class Entry(NamedTuple):
    """A variant in a run."""

    variant: Variant
    output_set_id: int
    output_count: int
    samples: int


@dataclass(frozen=True)
class Plan:
    """All that a run's job needs to know."""

    id: int
    job_id: int
    prompt_set_id: int
    prompt_set: str
    prompt_count: int
    samples: int
    seed: int
    entries: list[Entry]
    baseline: int
    metrics: list[ChosenMetric]

    @property
    def widest_row(self) -> int:
        """The most outputs that a prompt can have."""
        return sum(entry.samples for entry in self.entries)

    def windows(self, size: int) -> Iterator[range]:
        """The prompts' positions, `size` at a time."""
        positions = range(self.prompt_count)
        return (positions[start : start + size] for start in positions[::size])


def is_written_here(variant: Variant) -> bool:
    """Whether a run makes its outputs, which any other variant has already."""
    return variant.WhichOneof("kind") in _WRITERS


def create(db: Connection, request: CreateRunRequest, metrics: Sequence[ChosenMetric]) -> Run:
    """The request has every default filled in, and keeps `base_run` only to share its outputs."""
    if lookup.find(db, runs, request.name):
        raise lookup.taken(runs, request.name)
    prompt_set = lookup.require(db, schema.prompt_sets, request.prompt_set)
    shared = plan(db, request.base_run).entries if request.base_run else []
    known = {entry.variant.name: entry for entry in shared}
    entries = [
        known.get(name) or _new_entry(db, name, prompt_set, request.samples)
        for name in request.variants
    ]
    if (count := sum(entry.output_count for entry in entries)) > MAX_OUTPUTS:
        raise invalid(
            f"a run may have {MAX_OUTPUTS} outputs (prompts × variants × samples); got {count}"
        )
    new = [e for e in entries if is_written_here(e.variant) and e.variant.name not in known]
    totals = {
        GENERATE: sum(entry.output_count for entry in new),
        MEASURE: count,
        COMPARE: len(metrics) * len(entries),
    }
    statement = insert(runs).values(
        name=request.name,
        prompt_set_id=prompt_set.id,
        job_id=jobs.create(db, JOB_KIND, request.name, totals),
        samples=request.samples,
        seed=request.seed,
        baseline_position=list(request.variants).index(request.baseline),
    )
    run_id = db.execute(statement.returning(runs.c.id)).scalar_one()
    for table, rows in (
        (run_variants, [{"output_set_id": entry.output_set_id} for entry in entries]),
        (run_metrics, [metric._asdict() for metric in metrics]),
    ):
        insert_all(
            db, table, ({"run_id": run_id, "position": at, **row} for at, row in enumerate(rows))
        )
    return get(db, request.name)


def get(db: Connection, name: str) -> Run:
    row = lookup.require(db, runs, name)
    order = results.c["metric_position", "score_position", "variant_position"]
    stored = db.scalars(select(results.c.result).where(results.c.run_id == row.id).order_by(*order))
    run = _to_message(db, row)
    run.results.extend(map(Result.FromString, stored))
    return run


def page_of(db: Connection, page: Page) -> tuple[list[Run], int | None]:
    rows, following = lookup.newest_first(db, runs, page)
    return [_to_message(db, row) for row in rows], following


def plan(db: Connection, name: str) -> Plan:
    return _plan(db, lookup.require(db, runs, name))


def unfinished_entries(db: Connection, known: Plan) -> list[Entry]:
    """The variants that still have outputs to write."""
    return [e for e in known.entries if outputs.count(db, e.output_set_id) < e.output_count]


def unwritten(db: Connection, known: Plan, entry: Entry, positions: range) -> list[Unwritten]:
    made = outputs.made(db, entry.output_set_id, positions)
    return [
        (position, sample, prompt)
        for position, prompt in prompt_sets.prompts_at(db, known.prompt_set_id, positions).items()
        for sample in range(known.samples)
        if (position, sample) not in made
    ]


def _new_entry(db: Connection, name: str, prompt_set: Record, samples: int) -> Entry:
    if name == variants.REFERENCES.name:
        if "references" not in prompt_set.fields:
            raise invalid(f"variants: the prompt set {prompt_set.name} has no references")
        variant = lookup.find(db, schema.variants, name) or variants.add(db, variants.REFERENCES)
        row = outputs.create_set(db, variant.id, prompt_set.id, prompt_set.prompt_count, 1)
        outputs.add_references(db, row.id, prompt_set.id)
    elif (variant := lookup.require(db, schema.variants, name)).kind in _WRITERS:
        count = prompt_set.prompt_count * samples
        row = outputs.create_set(db, variant.id, prompt_set.id, count, samples)
    elif imported := imports.find(db, variant.id, prompt_set.id):
        row = imported
    else:
        message = f"no outputs of {name} were imported for the prompt set {prompt_set.name}"
        raise unable(message)
    return Entry(variants.to_message(variant), row.id, row.output_count, row.samples)


def _plan(db: Connection, run: Record) -> Plan:
    prompt_set = db.execute(select(schema.prompt_sets).filter_by(id=run.prompt_set_id)).one()
    entries = db.execute(
        select(
            schema.variants, run_variants.c.output_set_id, *output_sets.c["output_count", "samples"]
        )
        .select_from(run_variants.join(output_sets).join(schema.variants))
        .where(run_variants.c.run_id == run.id)
        .order_by(run_variants.c.position)
    ).all()
    metrics = select(*run_metrics.c[ChosenMetric._fields]).where(run_metrics.c.run_id == run.id)
    return Plan(
        id=run.id,
        job_id=run.job_id,
        prompt_set_id=prompt_set.id,
        prompt_set=prompt_set.name,
        prompt_count=prompt_set.prompt_count,
        samples=run.samples,
        seed=run.seed,
        entries=[
            Entry(variants.to_message(e), e.output_set_id, e.output_count, e.samples)
            for e in entries
        ],
        baseline=run.baseline_position,
        metrics=[
            ChosenMetric(*row) for row in db.execute(metrics.order_by(run_metrics.c.position))
        ],
    )


def _to_message(db: Connection, row: Record) -> Run:
    known = _plan(db, row)
    return Run(
        name=row.name,
        prompt_set=known.prompt_set,
        variants=[entry.variant for entry in known.entries],
        baseline=known.entries[known.baseline].variant.name,
        metrics=[metric.spec for metric in known.metrics],
        samples=row.samples,
        seed=row.seed,
        job=jobs.get(db, str(row.job_id)),
        create_time=row.create_time,
    )
