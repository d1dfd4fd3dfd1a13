"""Studies, their raters and their progress."""

import secrets
import statistics
from collections.abc import Mapping

from grpc import StatusCode
from sqlalchemy import ColumnElement, Connection, delete, exists, func, insert, select, update

from steerline.errors import SteerlineError, invalid, unable
from steerline.v1.rubrics_pb2 import Judgement
from steerline.v1.studies_pb2 import RaterProgress, Study, StudyDesign
from steerline.wording import shown, unknown
from steerline_server.store import lookup
from steerline_server.store.lookup import Page, Record
from steerline_server.store.schema import now
from steerline_server.store.study_schema import (
    LEASED,
    RATED,
    SKIPPED,
    assignments,
    studies,
    study_items,
    study_raters,
)
from steerline_server.studies.judgements import passes
from steerline_server.studies.sheets import likeness

IS_CHECK = study_items.c.position < 0


def add(
    db: Connection,
    name: str,
    design: StudyDesign,
    run_id: int | None = None,
    check_count: int = 0,
    failed_counts: Mapping[str, int] | None = None,
) -> Record:
    statement = insert(studies).values(
        name=name,
        run_id=run_id,
        design=design.SerializeToString(),
        salt=secrets.token_bytes(16),
        check_count=check_count,
        failed_counts=dict(failed_counts or {}),
    )
    return db.execute(statement.returning(studies)).one()


def lock(db: Connection, name: str) -> Record:
    """The study, whose writers take turns from here to the end of their transactions."""
    return lookup.lock(db, studies, name)


def after_bulk_write(db: Connection) -> None:
    """Until it has sampled a new study, PostgreSQL sorts all of its items for every lease."""
    if db.dialect.name == "postgresql":
        db.exec_driver_sql(f"ANALYZE (SKIP_LOCKED) {study_items.name}, {assignments.name}")


def design_of(study: Record) -> StudyDesign:
    return StudyDesign.FromString(study.design)


def get(db: Connection, name: str) -> Study:
    row = lookup.require(db, studies, name)
    study = _to_message(db, row)
    raters = progress(db, study_raters.c.study_id == row.id)
    _count_checks(db, row, raters)
    study.raters.extend(raters.values())
    return study


def page_of(db: Connection, page: Page) -> tuple[list[Study], int | None]:
    rows, following = lookup.newest_first(db, studies, page)
    return [_to_message(db, row) for row in rows], following


def remove(db: Connection, name: str, force: bool) -> None:
    row = lock(db, name)
    judged = exists().where(assignments.c.study_id == row.id, assignments.c.state != LEASED)
    if not force and db.scalar(select(judged)):
        raise unable(f"the study {name} has ratings; --force deletes them too")
    db.execute(delete(assignments).filter_by(study_id=row.id))
    db.execute(delete(studies).filter_by(id=row.id))


def invite(db: Connection, name: str, rater: str) -> None:
    study = lock(db, name)
    if not study.run_id:
        raise unable(f"the study {name} was imported, so it has no queue; make one from a run")
    # Under two names, one person would be two of an item's raters.
    for known in rater_ids(db, study.id):
        if known != rater and likeness(known) == likeness(rater):
            raise invalid(
                f"rater: {shown(rater)} is spelled {shown(known)} in the study; "
                "use that spelling, or a name that differs more"
            )
    ours = {"study_id": study.id, "name": rater}
    if not db.execute(update(study_raters).filter_by(**ours).values(invited=True)).rowcount:
        db.execute(insert(study_raters).values(**ours, invited=True))


def dismiss(db: Connection, name: str, rater: str) -> None:
    ids = rater_ids(db, lock(db, name).id)
    if rater not in ids:
        raise SteerlineError(StatusCode.NOT_FOUND, unknown("rater", rater, ids))
    db.execute(update(study_raters).filter_by(id=ids[rater]).values(invited=False))
    leases = update(assignments).filter_by(rater_id=ids[rater], state=LEASED)
    db.execute(leases.values(lease_end_time=now()))


def rater_ids(db: Connection, study_id: int) -> dict[str, int]:
    query = select(study_raters.c.name, study_raters.c.id).filter_by(study_id=study_id)
    return {row.name: row.id for row in db.execute(query)}


def progress(db: Connection, which: ColumnElement[bool]) -> dict[int, RaterProgress]:
    """By id, of the raters whom `which` selects, in the order in which they joined."""
    state, flagged, seconds = assignments.c["state", "flagged", "seconds"]
    is_timed = (state == RATED) & seconds.is_not(None)
    kinds = state == RATED, state == SKIPPED, flagged, is_timed
    about = study_raters.c["id", "name", "invited"]
    query = select(*about, *(func.count().filter(kind) for kind in kinds))
    query = query.outerjoin_from(study_raters, assignments).where(which).group_by(*about)
    found = {}
    for key, name, invited, rated, skipped, flags, timed in db.execute(query.order_by("id")).all():
        counts = {"rated_count": rated, "skipped_count": skipped, "flagged_count": flags}
        found[key] = RaterProgress(rater=name, invited=invited, **counts)
        if timed:
            times = select(seconds).where(assignments.c.rater_id == key, is_timed).order_by(seconds)
            middle = times.offset((timed - 1) // 2).limit(2 - timed % 2)
            found[key].median_seconds = statistics.mean(db.scalars(middle))
    return found


def _count_checks(db: Connection, study: Record, raters: Mapping[int, RaterProgress]) -> None:
    query = select(*assignments.c["rater_id", "judgement"], study_items.c.expected).join(
        study_items
    )
    ours = assignments.c.study_id == study.id, assignments.c.item_position < 0
    for rater, *judgements in db.execute(query.where(*ours, assignments.c.state == RATED)):
        given, expected = map(Judgement.FromString, judgements)
        raters[rater].checks_rated_count += 1
        raters[rater].checks_passed_count += passes(given, expected.answers)


def _to_message(db: Connection, row: Record) -> Study:
    counts = select(
        func.count(),
        func.count().filter(~study_items.c.is_open),
        func.sum(study_items.c.rating_count),
    )
    items, complete, ratings = db.execute(
        counts.where(study_items.c.study_id == row.id, ~IS_CHECK)
    ).one()
    latest = select(func.max(study_raters.c.submit_time)).filter_by(study_id=row.id)
    return Study(
        name=row.name,
        design=design_of(row),
        item_count=items,
        complete_count=complete,
        rating_count=ratings,
        check_count=row.check_count,
        failed_counts=row.failed_counts,
        create_time=row.create_time,
        rating_time=db.scalar(latest),
    )
