"""A rater's queue: finding it, and leasing its items."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from grpc import StatusCode
from sqlalchemy import ColumnElement, Connection, func, insert, select, update

from steerline.errors import SteerlineError
from steerline.rating import is_side_by_side
from steerline.v1 import rating_pb2 as pb
from steerline.v1.rubrics_pb2 import Judgement, Material
from steerline.wording import shown
from steerline_server.store import lookup, studies, study_schema
from steerline_server.store.lookup import Record
from steerline_server.store.schema import now
from steerline_server.store.study_schema import LEASED, assignments, study_items, study_raters
from steerline_server.studies.judgements import Form

# Raters go through blocks of this many positions together, each in their own order. So items are
# completed early, and finding the next one does not take longer in a larger study.
_BLOCK = 64

_Request = (
    pb.GetQueueRequest | pb.LeaseItemsRequest | pb.GetAssignmentRequest | pb.SubmitRatingRequest
)


class Seat:
    """A rater in a study to which they are invited."""

    def __init__(
        self, db: Connection, rater: str, asked: _Request, *, writes: bool = False
    ) -> None:
        study = asked.study
        row = lookup.find(db, study_schema.studies, study)
        if row and writes:
            row = studies.lock(db, study)
        query = select(study_raters).filter_by(name=rater, invited=True)
        found = row and db.execute(query.filter_by(study_id=row.id)).first()
        if not (row and found):
            # The same whether or not it exists, and with no list of the others.
            message = f"you have no queue in a study named {shown(study)}"
            raise SteerlineError(StatusCode.NOT_FOUND, message)
        self._db = db
        self.study, self.rater = row, found
        self.id = f"{self.draw('queue', 0):016x}"
        if asked.queue_id not in ("", self.id):
            message = "queue_id: it is another rater's, or that of a study that was deleted"
            raise SteerlineError(StatusCode.NOT_FOUND, message)
        self.design = studies.design_of(row)
        self.form = Form(self.design.criteria)

    def draw(self, purpose: str, number: int) -> int:
        """A random number that is always the same for this rater."""
        subject = f"{purpose} {self.rater.id} {number}".encode()
        return int.from_bytes(hashlib.blake2b(subject, key=self.study.salt, digest_size=8).digest())

    def assignment(self, number: int) -> Record:
        query = select(assignments, study_items.c.material).join(study_items)
        ours = assignments.c.rater_id == self.rater.id, assignments.c.number == number
        if row := self._db.execute(query.where(*ours)).first():
            return row
        raise SteerlineError(StatusCode.NOT_FOUND, f"you were given no item number {number}")

    def view(self, number: int) -> pb.Assignment:
        """All that the rater learns of an item."""
        row = self.assignment(number)
        material = Material.FromString(row.material)
        judgement = None if row.judgement is None else Judgement.FromString(row.judgement)
        if row.swapped:
            material.texts.reverse()
            judgement = judgement and self.form.swapped(judgement)
        return pb.Assignment(
            number=number,
            material=material,
            judgement=judgement,
            revision=row.revision,
            lease_end_time=row.lease_end_time,
        )

    def unjudged(self) -> tuple[ColumnElement[bool], ...]:
        """Selects the items that need a rating and that this rater could give one."""
        # By its key and not as a join, which PostgreSQL plans badly for a study that is new.
        state = select(assignments.c.state).where(
            assignments.c.rater_id == self.rater.id,
            assignments.c.item_position == study_items.c.position,
        )
        return (
            study_items.c.study_id == self.study.id,
            study_items.c.is_open,
            study_items.c.position >= self.rater.next_position,
            func.coalesce(state.scalar_subquery(), LEASED) == LEASED,
        )


def list_queues(db: Connection, rater: str) -> list[pb.Queue]:
    table = study_schema.studies
    query = select(table.c.name).join(study_raters).order_by(table.c.id.desc())
    names = db.scalars(query.where(study_raters.c.name == rater, study_raters.c.invited)).all()
    return [get_queue(db, rater, pb.GetQueueRequest(study=name)) for name in names]


def get_queue(db: Connection, rater: str, request: pb.GetQueueRequest) -> pb.Queue:
    seat = Seat(db, rater, request)
    last = select(func.max(assignments.c.number)).filter_by(rater_id=seat.rater.id)
    (progress,) = studies.progress(db, study_raters.c.id == seat.rater.id).values()
    return pb.Queue(
        study=request.study,
        id=seat.id,
        last_number=db.scalar(last.where(assignments.c.state != LEASED)),
        instructions=seat.design.instructions,
        criteria=seat.design.criteria,
        simulated=seat.design.simulated,
        rated_count=progress.rated_count,
        skipped_count=progress.skipped_count,
        remaining_count=db.scalar(select(func.count()).where(*seat.unjudged())),
        median_seconds=progress.median_seconds if progress.HasField("median_seconds") else None,
    )


def get_assignment(db: Connection, rater: str, request: pb.GetAssignmentRequest) -> pb.Assignment:
    return Seat(db, rater, request).view(request.number)


def lease(db: Connection, rater: str, request: pb.LeaseItemsRequest) -> pb.LeaseItemsResponse:
    seat, count = Seat(db, rater, request, writes=True), request.count
    time, leases = now(), _leases(db, seat)
    others = [
        each for each in leases if each.rater_id != seat.rater.id and each.lease_end_time > time
    ]
    held = Counter(each.item_position for each in others)
    end = time + timedelta(seconds=seat.design.lease_seconds)

    def has_room(position: int, rating_count: int) -> bool:
        return position < 0 or rating_count + held[position] < seat.design.raters_per_item

    own = [each for each in leases if each.rater_id == seat.rater.id]
    kept = [e for e in own if e.lease_end_time > time or has_room(e.item_position, e.rating_count)]
    for each in kept[:count]:
        renewal = update(assignments).filter_by(rater_id=each.rater_id, number=each.number)
        start = each.lease_start_time if each.lease_end_time > time else time
        db.execute(renewal.values(lease_start_time=start, lease_end_time=end))
    numbers = [each.number for each in kept[:count]]
    waiting: Sequence[Record] = ()
    if len(numbers) < count:
        waiting = _waiting(db, seat, len(held) + len(own) + 2 * _BLOCK)
        taken = {each.item_position for each in own}
        free = [at for at, ratings in waiting if at not in taken and has_room(at, ratings)]
        free.sort(key=lambda position: (position // _BLOCK, seat.draw("order", position)))
        numbers += _assign(db, seat, free, count - len(numbers), time, end)
    if numbers:
        return pb.LeaseItemsResponse(
            assignments=map(seat.view, numbers), state=pb.QUEUE_STATE_READY
        )
    if not waiting:
        return pb.LeaseItemsResponse(state=pb.QUEUE_STATE_FINISHED)
    wanted = {position for position, _ in waiting}
    retry = min(each.lease_end_time for each in others if each.item_position in wanted)
    return pb.LeaseItemsResponse(state=pb.QUEUE_STATE_HELD_BY_OTHERS, retry_time=retry)


def _leases(db: Connection, seat: Seat) -> list[Record]:
    """The study's assignments that await a judgement, in time or not. They are few."""
    ratings = select(study_items.c.rating_count).where(
        study_items.c.study_id == seat.study.id,
        study_items.c.position == assignments.c.item_position,
    )
    query = select(assignments, ratings.scalar_subquery().label("rating_count")).where(
        assignments.c.study_id == seat.study.id, assignments.c.lease_end_time > datetime.min
    )
    return sorted(db.execute(query), key=lambda each: each.number)


def _waiting(db: Connection, seat: Seat, most: int) -> Sequence[Record]:
    query = select(study_items.c.position, study_items.c.rating_count).where(*seat.unjudged())
    rows = db.execute(query.order_by(study_items.c.position).limit(most)).all()
    if rows and rows[0].position != seat.rater.next_position:
        moved = update(study_raters).filter_by(id=seat.rater.id)
        db.execute(moved.values(next_position=rows[0].position))
    return rows


def _assign(
    db: Connection, seat: Seat, free: list[int], count: int, start: datetime, end: datetime
) -> Iterator[int]:
    last = db.scalar(select(func.max(assignments.c.number)).filter_by(rater_id=seat.rater.id)) or 0
    for number in range(last + 1, last + 1 + count):
        if not free:
            return
        position = _due_check(db, seat, number) or free.pop(0)
        swapped = is_side_by_side(seat.design.criteria) and seat.draw("sides", position) % 2 == 1
        values = {"rater_id": seat.rater.id, "item_position": position, "study_id": seat.study.id}
        values |= {"number": number, "swapped": swapped, "state": LEASED, "revision": 0}
        values |= {"flagged": False, "lease_start_time": start, "lease_end_time": end}
        db.execute(insert(assignments), values)
        yield number


def _due_check(db: Connection, seat: Seat, number: int) -> int | None:
    """The position of a check item, at one turn in each stretch that the rater cannot foresee."""
    stretch, turn = divmod(number - 1, every := seat.design.check_every)
    if not seat.study.check_count or turn != seat.draw("turn", stretch) % every:
        return None
    position = assignments.c.item_position
    seen = db.scalars(select(position).where(assignments.c.rater_id == seat.rater.id, position < 0))
    unseen = set(range(-seat.study.check_count, 0)).difference(seen)
    return min(unseen, key=lambda position: seat.draw("order", position), default=None)
