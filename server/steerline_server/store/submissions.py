"""Stores a rater's judgement once, and keeps the one that it replaces."""

from datetime import timedelta
from typing import Any

from grpc import StatusCode
from sqlalchemy import Connection, insert, select, update

from steerline.errors import SteerlineError, unable
from steerline.v1.rating_pb2 import Assignment, SubmitRatingRequest
from steerline.v1.rubrics_pb2 import Judgement
from steerline_server.store.lookup import Record
from steerline_server.store.queues import Seat
from steerline_server.store.schema import now
from steerline_server.store.study_schema import (
    RATED,
    SKIPPED,
    assignments,
    replaced_judgements,
    study_items,
    study_raters,
)

MAX_REVISIONS = 100


def submit(db: Connection, rater: str, request: SubmitRatingRequest) -> Assignment:
    seat = Seat(db, rater, request, writes=True)
    row, judgement = seat.assignment(request.number), seat.form.judgement(request.judgement)
    if row.swapped:
        judgement = seat.form.swapped(judgement)
    if judgement in (_revision(db, row, row.revision), _revision(db, row, request.revision + 1)):
        return seat.view(request.number)
    if request.revision != row.revision:
        message = f"item {row.number} is at revision {row.revision}; fetch it again to amend it"
        raise SteerlineError(StatusCode.ABORTED, message)
    if row.revision >= MAX_REVISIONS:
        raise unable(f"an item may be judged {MAX_REVISIONS} times")
    # An item that was leased ahead waited while the rater worked on the one before.
    start = max(filter(None, (row.lease_start_time, seat.rater.submit_time)))
    time = max(start, now() - timedelta(seconds=request.delay_seconds))
    timing = {} if row.revision else {"seconds": (time - start).total_seconds()}
    replace(db, row, judgement, **timing)
    db.execute(update(study_raters).filter_by(id=seat.rater.id).values(submit_time=time))
    if row.item_position >= 0 and (change := (not judgement.skipped) - (row.state == RATED)):
        _count(db, seat, row.item_position, change)
    return seat.view(request.number)


def columns(judgement: Judgement, revision: int) -> dict[str, Any]:
    """Those of an assignment that a judgement sets."""
    return {
        "state": SKIPPED if judgement.skipped else RATED,
        "lease_end_time": None,
        "revision": revision,
        "judgement": judgement.SerializeToString(),
        "flagged": bool(judgement.flag),
        "submit_time": now(),
    }


def replace(db: Connection, row: Record, judgement: Judgement, **values: Any) -> None:
    if row.revision:
        old = {column.name: getattr(row, column.name) for column in replaced_judgements.c}
        db.execute(insert(replaced_judgements), old)
    ours = update(assignments).filter_by(rater_id=row.rater_id, item_position=row.item_position)
    db.execute(ours.values(columns(judgement, row.revision + 1) | values))


def _revision(db: Connection, row: Record, revision: int) -> Judgement | None:
    stored = row.judgement if revision == row.revision else None
    if 0 < revision < row.revision:
        key = {"rater_id": row.rater_id, "item_position": row.item_position, "revision": revision}
        stored = db.scalar(select(replaced_judgements.c.judgement).filter_by(**key))
    return None if stored is None else Judgement.FromString(stored)


def _count(db: Connection, seat: Seat, position: int, change: int) -> None:
    count = study_items.c.rating_count + change
    item = update(study_items).filter_by(study_id=seat.study.id, position=position)
    db.execute(item.values(rating_count=count, is_open=count < seat.design.raters_per_item))
    if change < 0:
        # The item may need a rater again, and the others may have gone past it.
        past = update(study_raters).filter_by(study_id=seat.study.id)
        past = past.where(study_raters.c.next_position > position)
        db.execute(past.values(next_position=position))
