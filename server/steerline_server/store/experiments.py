"""Experiments, their phases and their arms."""

import secrets

from sqlalchemy import Connection, bindparam, exists, insert, select, update
from sqlalchemy import delete as delete_from

from steerline.errors import invalid, unable
from steerline.v1.experiments_pb2 import (
    Arm,
    ArmAssignment,
    CreateExperimentRequest,
    Experiment,
    ExperimentDesign,
)
from steerline.wording import unknown
from steerline_evaluators.stats.splitting import pick_arm
from steerline_server.store import lookup
from steerline_server.store.bulk import insert_all
from steerline_server.store.experiment_schema import (
    clicks,
    experiment_arms,
    experiments,
    impressions,
    off_arms,
    phases,
    user_histories,
)
from steerline_server.store.lookup import Page, Record
from steerline_server.store.prepared import Prepared
from steerline_server.store.schema import now, variants

# Every page view asks this, so it is one statement.
_IN_FORCE = Prepared(
    select(experiments.c.kept_arm, phases.c.number, phases.c.design, off_arms.c.arm.label("off"))
    .select_from(experiments.join(phases).outerjoin(off_arms))
    .where(experiments.c.name == bindparam("name"))
    .where(~exists().where(
        (later := phases.alias()).c.experiment_id == experiments.c.id,
        later.c.number > phases.c.number,
    ))
)  # fmt: skip


def create(db: Connection, request: CreateExperimentRequest) -> Experiment:
    """Stores the experiment, unless the same one is there."""
    about = {"description": request.description, "simulated": request.simulated}
    if row := lookup.find(db, experiments, request.name):
        found = _to_message(db, row)
        first = found.phases[0].design
        same = all(getattr(found, field) == value for field, value in about.items())
        if not same or _salted(request.design, first.salt) != first:
            raise lookup.taken(experiments, request.name)
        return found
    statement = insert(experiments).values(name=request.name, **about)
    row = db.execute(statement.returning(experiments)).one()
    _add_phase(db, row, 1, _salted(request.design, secrets.token_hex(8)))
    return _to_message(db, row)


def get(db: Connection, name: str) -> Experiment:
    return _to_message(db, lookup.require(db, experiments, name))


def page_of(db: Connection, page: Page) -> tuple[list[Experiment], int | None]:
    rows, following = lookup.newest_first(db, experiments, page)
    return [_to_message(db, row) for row in rows], following


def start_phase(db: Connection, name: str, design: ExperimentDesign) -> Experiment:
    row = _lock_running(db, name)
    last = _to_message(db, row).phases[-1]
    if (design := _salted(design, last.design.salt)) != last.design:
        _add_phase(db, row, last.number + 1, design)
        may_stay_off = [arm.name for arm in design.arms if arm.name != design.control]
        ours = off_arms.c.experiment_id == row.id
        db.execute(delete_from(off_arms).where(ours, off_arms.c.arm.not_in(may_stay_off)))
    return _to_message(db, row)


def switch_arm(db: Connection, name: str, arm: str, on: bool) -> Experiment:
    row = _lock_running(db, name)
    design = _to_message(db, row).phases[-1].design
    _require_arm(design, "arm", arm)
    if arm == design.control and not on:
        raise unable(
            f"{arm} is the control, which stands in for arms that are off; "
            "end the experiment, or start a phase with another control"
        )
    db.execute(delete_from(off_arms).filter_by(experiment_id=row.id, arm=arm))
    if not on:
        db.execute(insert(off_arms).values(experiment_id=row.id, arm=arm))
    return _to_message(db, row)


def end(db: Connection, name: str, kept_arm: str) -> Experiment:
    """Ending it again changes only the arm that is kept."""
    row = lock(db, name)
    design = _to_message(db, row).phases[-1].design
    kept = _require_arm(design, "kept_arm", kept_arm or row.kept_arm or design.control)
    ended = {"end_time": row.end_time or now(), "kept_arm": kept.name}
    db.execute(update(experiments).filter_by(id=row.id).values(ended))
    return get(db, name)


def delete(db: Connection, name: str, force: bool) -> None:
    row = lock(db, name)
    for table in (impressions, clicks):
        ours = table.c.experiment_id == row.id
        if not force and db.scalar(select(exists().where(ours))):
            raise unable(f"the experiment {name} has events; --force deletes them too")
        db.execute(delete_from(table).where(ours))
    own_phases = select(phases.c.id).filter_by(experiment_id=row.id)
    db.execute(delete_from(user_histories).where(user_histories.c.phase_id.in_(own_phases)))
    db.execute(delete_from(experiments).filter_by(id=row.id))


def assign(db: Connection, name: str, user_id: str) -> ArmAssignment:
    return assign_under(db, name, user_id)[0]


def assign_under(db: Connection, name: str, user_id: str) -> tuple[ArmAssignment, ExperimentDesign]:
    """With the design that is in force."""
    if "\0" in name or not (rows := _IN_FORCE.rows(db, name=name)):
        lookup.require(db, experiments, name)
    state, off = rows[0], {row.off for row in rows}
    design = ExperimentDesign.FromString(state.design)
    weights = [arm.weight for arm in design.arms]
    arm = state.kept_arm or design.arms[pick_arm(design.salt, user_id, weights)].name
    fallback = arm in off and not state.kept_arm
    served = _require_arm(design, "arm", design.control if fallback else arm)
    assignment = ArmAssignment(
        arm=arm,
        phase=state.number,
        served_arm=served.name,
        variant=served.variant or None,
        fallback=fallback,
    )
    return assignment, design


def lock(db: Connection, name: str) -> Record:
    return lookup.lock(db, experiments, name)


def phase_rows(db: Connection, experiment: Record) -> list[Record]:
    ours = select(phases).filter_by(experiment_id=experiment.id)
    return list(db.execute(ours.order_by(phases.c.number)))


def _lock_running(db: Connection, name: str) -> Record:
    if (row := lock(db, name)).end_time:
        raise unable(f"the experiment {name} has ended")
    return row


def _add_phase(db: Connection, experiment: Record, number: int, design: ExperimentDesign) -> None:
    values = {"experiment_id": experiment.id, "number": number}
    statement = insert(phases).values(**values, design=design.SerializeToString())
    phase_id = db.scalar(statement.returning(phases.c.id))
    links = [
        {"phase_id": phase_id, "position": position, "variant_id": variant.id}
        for position, arm in enumerate(design.arms)
        if (variant := arm.variant and lookup.require(db, variants, arm.variant))
    ]
    insert_all(db, experiment_arms, links)


def _salted(design: ExperimentDesign, salt: str) -> ExperimentDesign:
    salted = ExperimentDesign(salt=salt)
    salted.MergeFrom(design)
    return salted


def _require_arm(design: ExperimentDesign, field: str, name: str) -> Arm:
    arms = {arm.name: arm for arm in design.arms}
    if name not in arms:
        raise invalid(f"{field}: {unknown('arm', name, arms)}")
    return arms[name]


def _to_message(db: Connection, row: Record) -> Experiment:
    fields = "name", "description", "simulated", "kept_arm", "end_time"
    experiment = Experiment(**{field: getattr(row, field) for field in fields})
    for phase in phase_rows(db, row):
        design = ExperimentDesign.FromString(phase.design)
        experiment.phases.add(number=phase.number, design=design, start_time=phase.create_time)
    off = db.scalars(select(off_arms.c.arm).filter_by(experiment_id=row.id))
    experiment.phases[-1].off_arms.extend(sorted(off))
    return experiment
