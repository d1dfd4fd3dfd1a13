"""Which columns make an event or a user's counts, in a user's table or in plain dictionaries."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial

from google.protobuf.message import Message

from steerline.columns import read_rows
from steerline.errors import invalid
from steerline.requests import build
from steerline.rows import Row
from steerline.tables import Table
from steerline.uploads import MAX_COUNT_ROWS, MAX_LOG_ROWS
from steerline.v1.events_pb2 import Click, Impression, ReportEventsRequest
from steerline.v1.experiment_analysis_pb2 import UserCounts
from steerline.wording import shown

Events = Table | Iterable[Impression | Click | Mapping[str, object]]
Counts = Table | Iterable[UserCounts | Mapping[str, object]]

COUNT_COLUMNS = ("user", "arm", "impressions", "clicks", "date", "segment", "fallbacks", "empties")
EVENT_COLUMNS = (
    *("event_id", "time", "type", "user", "arm", "impression_id"),
    *("clicked", "phase", "segment", "fallback", "empty"),
)


def read_counts(given: Counts, date_format: str | None = None) -> Iterator[UserCounts]:
    convert = partial(_counts, date_format)
    return read_rows(given, UserCounts, COUNT_COLUMNS, convert, needed=4, most=MAX_COUNT_ROWS)


def read_events(given: Events, date_format: str | None = None) -> Iterator[Impression | Click]:
    convert = partial(_events, date_format)
    for found in read_rows(given, Message, EVENT_COLUMNS, convert, needed=2, most=MAX_LOG_ROWS):
        if isinstance(found, ReportEventsRequest):
            yield from found.impressions
            yield from found.clicks
        elif isinstance(found, Impression | Click):
            yield found
        else:
            raise invalid(f"an event must be an Impression or a Click; got {type(found).__name__}")


def _counts(date_format: str | None, row: Row) -> UserCounts:
    time = row.time("date", date_format)
    return build(
        UserCounts,
        user_id=_id(row, "user"),
        arm=_name(row, "arm"),
        impressions=_count(row, "impressions"),
        clicks=_count(row, "clicks"),
        fallbacks=row.whole("fallbacks"),
        empties=row.whole("empties"),
        segment=row.key("segment"),
        date=time and time.date().isoformat(),
        line=row.line,
    )


def _events(date_format: str | None, row: Row) -> ReportEventsRequest:
    """A row is one event, or an impression that says whether it was clicked."""
    key, time, events = _id(row, "event_id"), row.time("time", date_format), ReportEventsRequest()
    if time is None:
        row.absent("time")
    if "type" not in row.cells and "clicked" not in row.cells:
        raise invalid("needs a column named type (impression or click) or clicked (1 or 0)")
    kind = _name(row, "type").lower() if "type" in row.cells else "impression"
    if kind == "click":
        target = _id(row, "impression_id")
    elif kind == "impression":
        # Where a log gives impressions an id beside the event's, that is the one that clicks name.
        target = row.id("impression_id") or key
        impression = build(
            Impression,
            id=target,
            user_id=_id(row, "user"),
            arm=_name(row, "arm"),
            phase=row.whole("phase"),
            time=time,
            segment=row.key("segment"),
            fallback=row.flag("fallback"),
            empty=row.flag("empty"),
            line=row.line,
        )
        events.impressions.append(impression)
    else:
        raise invalid(f"type must be impression or click; got {shown(kind)}")
    if kind == "click" or row.flag("clicked"):
        events.clicks.append(build(Click, id=key, impression_id=target, time=time, line=row.line))
    return events


def _id(row: Row, column: str) -> str:
    return row.id(column) or row.absent(column)


def _name(row: Row, column: str) -> str:
    return row.key(column) or row.absent(column)


def _count(row: Row, column: str) -> int:
    return row.absent(column) if (count := row.whole(column)) is None else count
