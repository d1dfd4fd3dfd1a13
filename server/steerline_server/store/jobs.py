"""Jobs, their progress and their leases."""

import uuid
from collections.abc import Collection, Mapping, Sequence
from datetime import timedelta
from typing import NamedTuple

from grpc import StatusCode
from sqlalchemy import ColumnElement, Connection, insert, or_, select, update

from steerline.errors import SteerlineError
from steerline.v1.jobs_pb2 import Job, JobState, JobStep
from steerline.wording import shown
from steerline_server.store import lookup
from steerline_server.store.lookup import Page, Record
from steerline_server.store.schema import job_steps, jobs, now

ACTIVE, QUEUED = _UNFINISHED = "active", "queued"
SUCCEEDED, FAILED, CANCELLED = "succeeded", "failed", "cancelled"

_UNLEASED = {"lease": None, "lease_end_time": None}


class Lease(NamedTuple):
    job_id: int
    token: str


class LeaseLost(Exception):
    """The job was cancelled or deleted, or another process has taken it over."""


def create(db: Connection, kind: str, subject: str, totals: Mapping[str, int]) -> int:
    """`totals` is the number of items in each step."""
    statement = insert(jobs).values(kind=kind, subject=subject, state=ACTIVE)
    job_id: int = db.execute(statement.returning(jobs.c.id)).scalar_one()
    steps = [
        {"job_id": job_id, "position": position, "name": name, "total_count": total}
        for position, (name, total) in enumerate(totals.items())
    ]
    db.execute(insert(job_steps), steps)
    return job_id


def get(db: Connection, name: str) -> Job:
    job_id = int(name) if name.isdecimal() and len(name) < 18 else 0
    if row := db.execute(select(jobs).where(jobs.c.id == job_id)).first():
        return _to_message(db, row)
    raise SteerlineError(StatusCode.NOT_FOUND, f"there is no job {shown(name)}")


def page_of(db: Connection, page: Page, kind: str) -> tuple[list[Job], int | None]:
    """An empty kind is any."""
    where = [jobs.c.kind == kind] if kind else []
    rows, following = lookup.newest_first(db, jobs, page, *where)
    return [_to_message(db, row) for row in rows], following


def cancel(db: Connection, name: str) -> Job:
    return _move(db, name, _UNFINISHED, CANCELLED)


def resume(db: Connection, name: str) -> Job:
    return _move(db, name, [FAILED, CANCELLED], ACTIVE)


def waiting(db: Connection) -> list[Job]:
    """The jobs that no process holds, the oldest first."""
    rows = db.execute(select(jobs).where(_is_free()).order_by(jobs.c.id)).all()
    return [_to_message(db, row) for row in rows]


def claim(db: Connection, name: str, seconds: float) -> Lease | None:
    lease = Lease(int(name), uuid.uuid4().hex)
    statement = update(jobs).where(jobs.c.id == lease.job_id, _is_free())
    end = now() + timedelta(0, seconds)
    statement = statement.values(state=ACTIVE, lease=lease.token, lease_end_time=end)
    return lease if db.execute(statement).rowcount else None


def renew(db: Connection, leases: Collection[Lease], seconds: float) -> list[Lease]:
    """Returns those that are lost."""
    statement = update(jobs).values(lease_end_time=now() + timedelta(0, seconds))
    return [lease for lease in leases if not db.execute(statement.where(_holds(lease))).rowcount]


def hold(db: Connection, lease: Lease) -> None:
    """Keeps the job from changing hands until the transaction ends."""
    statement = update(jobs).where(_holds(lease)).values(state=ACTIVE, update_time=now())
    if not db.execute(statement).rowcount:
        raise LeaseLost


def queue(db: Connection, job: Job) -> None:
    """It shows as queued until it is next held."""
    db.execute(update(jobs).filter_by(id=int(job.name)).values(state=QUEUED))


def advance(db: Connection, lease: Lease, step: str, done: int, failed: int) -> None:
    counts = job_steps.c
    statement = update(job_steps).where(counts.job_id == lease.job_id, counts.name == step)
    db.execute(
        statement.values(
            done_count=counts.done_count + done, failed_count=counts.failed_count + failed
        )
    )


def done_count(db: Connection, job: Job, step: str) -> int:
    query = select(job_steps.c.done_count).filter_by(job_id=int(job.name), name=step)
    return db.scalar(query) or 0


def set_total(db: Connection, job: Job, step: str, total: int) -> None:
    ours = update(job_steps).filter_by(job_id=int(job.name), name=step)
    db.execute(ours.values(total_count=total))


def release(db: Connection, lease: Lease, state: str, error: str | None = None) -> None:
    statement = update(jobs).where(_holds(lease))
    db.execute(statement.values(state=state, error=error, update_time=now(), **_UNLEASED))


def _move(db: Connection, name: str, before: Sequence[str], after: str) -> Job:
    statement = update(jobs).where(jobs.c.id == int(get(db, name).name), jobs.c.state.in_(before))
    db.execute(statement.values(state=after, error=None, update_time=now(), **_UNLEASED))
    return get(db, name)


def _is_free() -> ColumnElement[bool]:
    is_unheld = or_(jobs.c.lease.is_(None), jobs.c.lease_end_time < now())
    return jobs.c.state.in_(_UNFINISHED) & is_unheld


def _holds(lease: Lease) -> ColumnElement[bool]:
    return (jobs.c.id == lease.job_id) & (jobs.c.lease == lease.token)


def _to_message(db: Connection, row: Record) -> Job:
    state = "running" if row.state == ACTIVE else row.state
    if row.state in _UNFINISHED and not (row.lease and row.lease_end_time > now()):
        state = "waiting"
    columns = job_steps.c["name", "total_count", "done_count", "failed_count"]
    steps = select(*columns).where(job_steps.c.job_id == row.id).order_by(job_steps.c.position)
    return Job(
        name=str(row.id),
        kind=row.kind,
        subject=row.subject,
        state=JobState.Value(f"JOB_STATE_{state.upper()}"),
        steps=[JobStep(**step) for step in db.execute(steps).mappings()],
        error=row.error,
        create_time=row.create_time,
        update_time=row.update_time,
    )
