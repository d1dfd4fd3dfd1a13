"""Deletes what nothing else depends on."""

from sqlalchemy import Connection, Table, delete, exists, select

from steerline.errors import SteerlineError, unable
from steerline_server.store import lookup
from steerline_server.store.experiment_schema import experiment_arms, experiments, phases
from steerline_server.store.schema import jobs, output_sets, run_variants, runs, variants
from steerline_server.store.study_schema import studies


def delete_run(db: Connection, name: str) -> None:
    run = lookup.require(db, runs, name)
    if user := db.scalar(select(studies.c.name).filter_by(run_id=run.id).limit(1)):
        raise _in_use(runs, name, f"is used by the study {user}; delete that first")
    # The job's row first, as its runner takes them, or each could wait for the other.
    db.execute(select(jobs.c.id).where(jobs.c.id == run.job_id).with_for_update())
    own_sets = db.scalars(select(run_variants.c.output_set_id).filter_by(run_id=run.id)).all()
    db.execute(delete(runs).where(runs.c.id == run.id))
    db.execute(delete(jobs).where(jobs.c.id == run.job_id))
    shared = exists().where(run_variants.c.output_set_id == output_sets.c.id)
    made_here = output_sets.c.id.in_(own_sets) & output_sets.c.import_number.is_(None)
    db.execute(delete(output_sets).where(made_here, ~shared))


def delete_unused(db: Connection, table: Table, name: str, force: bool) -> None:
    """Deletes a variant or a prompt set."""
    row = lookup.require(db, table, name)
    ours = output_sets.c["variant_id" if table is variants else "prompt_set_id"] == row.id
    users = select(runs.c.name).select_from(runs.join(run_variants).join(output_sets)).where(ours)
    if user := db.scalar(users.limit(1)):
        raise _in_use(table, name, f"is used by the run {user}; delete that first")
    arms = experiments.join(phases).join(experiment_arms)
    tests = (
        select(experiments.c.name).select_from(arms).where(experiment_arms.c.variant_id == row.id)
    )
    if table is variants and (user := db.scalar(tests.limit(1))):
        raise _in_use(table, name, f"is used by the experiment {user}; delete that first")
    if not force and db.scalar(select(exists().where(ours))):
        raise _in_use(table, name, "has imported outputs; --force deletes them too")
    db.execute(delete(table).where(table.c.id == row.id))


def _in_use(table: Table, name: str, reason: str) -> SteerlineError:
    message = f"the {lookup.noun(table)} {name} {reason}"
    return unable(message)
