"""Turns impressions and clicks into the rows that are stored, and back."""

from bisect import bisect_right
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from google.protobuf.timestamp_pb2 import Timestamp

from steerline.errors import invalid
from steerline.v1.events_pb2 import Click, Impression
from steerline.v1.experiments_pb2 import ExperimentDesign
from steerline.wording import shown, unknown
from steerline_evaluators.stats.splitting import pick_arm
from steerline_evaluators.stats.user_sums import WHOLE
from steerline_server.store.lookup import Record
from steerline_server.store.schema import now

DAY_MILLISECONDS = 86_400_000
MAX_ID_LENGTH = 128
# What an impression showed.
OWN_TEXT, FALLBACK, NOTHING = range(3)

# An earlier time is an unset clock, or a count in the wrong unit.
_EARLIEST = datetime(2000, 1, 1)


class ImpressionRow(NamedTuple):
    experiment_id: int
    id: str
    user_id: str
    phase: int
    arm: int
    segment: int
    time: int
    shown: int
    counted: int


class ClickRow(NamedTuple):
    experiment_id: int
    id: str
    impression_id: str
    time: int


class _Phase:
    def __init__(self, row: Record) -> None:
        self.design = design = ExperimentDesign.FromString(row.design)
        self.weights = [arm.weight for arm in design.arms]
        self.arms = {arm.name: position for position, arm in enumerate(design.arms)}
        self.segments = {name: position for position, name in enumerate(design.segments)}


class EventRows:
    """For one experiment, as it is now."""

    def __init__(self, experiment: Record, phases: Sequence[Record]) -> None:
        self._experiment_id = experiment.id
        self._phases = list(map(_Phase, phases))
        # The first phase takes all earlier times too, so that an old log can be imported.
        self._later_starts = [_milliseconds(row.create_time) for row in phases[1:]]
        self._end = experiment.end_time and _milliseconds(experiment.end_time)
        self._earliest, self._now = _milliseconds(_EARLIEST), _milliseconds(now())

    def of_impression(self, event: Impression) -> ImpressionRow:
        time, user_id = self._time(event), check_id("user_id", event.user_id)
        number = event.phase or bisect_right(self._later_starts, time) + 1
        if not 0 < number <= len(self._phases):
            raise invalid(f"phase: must be from 1 to {len(self._phases)}; got {number}")
        phase, name, segment = self._phases[number - 1], event.arm, event.segment
        arm = phase.arms.get(name) if name else pick_arm(phase.design.salt, user_id, phase.weights)
        if arm is None:
            raise invalid(f"arm: {unknown('arm', name, phase.arms)}")
        if segment and segment not in phase.segments:
            raise invalid(f"segment: {unknown('segment', segment, phase.segments)}")
        fallback, empty = event.fallback, event.empty
        if fallback and empty:
            raise invalid("fallback and empty: at most one may be set")
        return ImpressionRow(
            self._experiment_id,
            event.id,
            user_id,
            number,
            arm,
            phase.segments.get(segment, WHOLE),
            time,
            FALLBACK if fallback else NOTHING if empty else OWN_TEXT,
            int(not self._end or time <= self._end),
        )

    def of_click(self, event: Click) -> ClickRow:
        return ClickRow(self._experiment_id, event.id, event.impression_id, self._time(event))

    def to_impression(self, row: Record) -> Impression:
        design = self._phases[row.phase - 1].design
        return Impression(
            id=row.id,
            user_id=row.user_id,
            arm=design.arms[row.arm].name,
            phase=row.phase,
            time=_timestamp(row.time),
            segment=None if row.segment == WHOLE else design.segments[row.segment],
            fallback=row.shown == FALLBACK,
            empty=row.shown == NOTHING,
        )

    def to_click(self, row: Record) -> Click:
        return Click(id=row.id, impression_id=row.impression_id, time=_timestamp(row.time))

    def _time(self, event: Impression | Click) -> int:
        if not event.HasField("time"):
            return self._now
        given = event.time
        time = given.seconds * 1000 + given.nanos // 10**6
        if not self._earliest <= time <= self._now + DAY_MILLISECONDS:
            raise invalid(
                f"time: must be from {_EARLIEST.year} to a day from now; "
                f"got {given.seconds} seconds since 1970"
            )
        return time


def check_id(field: str, value: str) -> str:
    if not 0 < len(value) <= MAX_ID_LENGTH or "\0" in value:
        rule = f"must have 1 to {MAX_ID_LENGTH} characters, and no NUL"
        raise invalid(f"{field}: {rule}; got {shown(value)}")
    return value


def _milliseconds(time: datetime) -> int:
    return int(time.replace(tzinfo=UTC).timestamp() * 1000)


def _timestamp(milliseconds: int) -> Timestamp:
    return Timestamp(seconds=milliseconds // 1000, nanos=milliseconds % 1000 * 10**6)
