"""Lets one attempt at a time work on an idempotency key, and keeps the first result."""

from datetime import timedelta
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, delete, insert, select, tuple_, update

from steerline.errors import invalid
from steerline.wording import shown
from steerline_server.store.generation_schema import generations
from steerline_server.store.schema import now

KEPT = timedelta(hours=24)
LEASE = timedelta(seconds=5)
_MOST_FORGOTTEN = 10_000


class Attempt(NamedTuple):
    owner: str
    key: str
    digest: bytes
    lease: str


def claim(db: Connection, attempt: Attempt, seed: int) -> bytes | int | None:
    """The key's result; or its seed, if this attempt may work; or None while another does."""
    leased = {"lease": attempt.lease, "lease_end_time": now() + LEASE}
    row = db.execute(select(generations).where(_of(attempt)).with_for_update()).first()
    if row and row.create_time < now() - KEPT:
        db.execute(delete(generations).where(_of(attempt)))
        row = None
    if not row:
        named = {"owner": attempt.owner, "idempotency_key": attempt.key}
        db.execute(insert(generations).values(digest=attempt.digest, seed=seed, **named, **leased))
        return seed
    if row.digest != attempt.digest:
        raise invalid(f"idempotency_key: {shown(attempt.key)} was used for another request")
    if row.result is not None:
        return bytes(row.result)
    if row.lease_end_time > now():
        return None
    db.execute(update(generations).where(_of(attempt)).values(leased))
    return int(row.seed)


def renew(db: Connection, attempt: Attempt) -> None:
    # Not one that was released, if the two cross.
    held = _held_by(attempt), generations.c.lease_end_time > generations.c.create_time
    db.execute(update(generations).where(*held).values(lease_end_time=now() + LEASE))


def release(db: Connection, attempt: Attempt, *, forget: bool) -> None:
    """Lets the next attempt start at once; with `forget`, even one with another body."""
    ended = update(generations).values(lease_end_time=generations.c.create_time)
    db.execute((delete(generations) if forget else ended).where(_held_by(attempt)))


def finish(db: Connection, attempt: Attempt, result: bytes) -> bytes:
    """The key's result: this one, unless an attempt that took over has finished first."""
    ours = _of(attempt) & (generations.c.digest == attempt.digest)
    stored = update(generations).values(result=result)
    if db.execute(stored.where(ours, generations.c.result.is_(None))).rowcount:
        return result
    first = db.scalar(select(generations.c.result).where(ours))
    return result if first is None else bytes(first)


def forget_old(db: Connection) -> bool:
    """Whether there may be more to forget."""
    key = generations.c.owner, generations.c.idempotency_key
    old = select(*key).where(generations.c.create_time < now() - KEPT).limit(_MOST_FORGOTTEN)
    chosen = tuple_(*key).in_(old.with_for_update(skip_locked=True))
    return db.execute(delete(generations).where(chosen)).rowcount == _MOST_FORGOTTEN


def _of(attempt: Attempt) -> ColumnElement[bool]:
    return (generations.c.owner == attempt.owner) & (generations.c.idempotency_key == attempt.key)


def _held_by(attempt: Attempt) -> ColumnElement[bool]:
    return _of(attempt) & (generations.c.lease == attempt.lease) & generations.c.result.is_(None)
