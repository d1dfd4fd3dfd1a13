"""Stores an experiment's impressions and clicks, each once, with what they add to its sums."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
from sqlalchemy import Connection, Table, select, update

from steerline.errors import SteerlineError, invalid, prefixed
from steerline.v1.events_pb2 import (
    Click,
    ExportEventsResponse,
    Impression,
    ReportEventsRequest,
    ReportEventsResponse,
)
from steerline.wording import shown
from steerline_evaluators.stats.user_sums import CELL_WIDTH
from steerline_server.store import experiments, lookup, running_sums
from steerline_server.store.bulk import is_one_of, write_rows
from steerline_server.store.event_rows import (
    DAY_MILLISECONDS,
    FALLBACK,
    NOTHING,
    ClickRow,
    EventRows,
    ImpressionRow,
    check_id,
)
from steerline_server.store.experiment_schema import clicks, impressions
from steerline_server.store.experiment_schema import experiments as experiment_table
from steerline_server.store.lookup import Record

Event = TypeVar("Event", Impression, Click)
EventRow = TypeVar("EventRow", ImpressionRow, ClickRow)

_EXPORTED_AT_ONCE = 2000


def record(db: Connection, request: ReportEventsRequest) -> ReportEventsResponse:
    """With `validate_only`, it only reads."""
    name, writes = request.experiment, not request.validate_only
    experiment = (
        experiments.lock(db, name) if writes else lookup.require(db, experiment_table, name)
    )
    phases = experiments.phase_rows(db, experiment)
    rows = EventRows(experiment, phases)

    shown_ids = _ids(request.impressions, "id")
    clicked_ids = _ids(request.clicks, "impression_id")
    found = _find(db, impressions, "id", experiment, {*shown_ids, *clicked_ids})
    known = {row.id: ImpressionRow(*row) for row in found}
    users = {key: row.user_id for key, row in known.items()}
    new_impressions = _new(request.impressions, users, "user_id", rows.of_impression)
    found = _find(db, clicks, "id", experiment, _ids(request.clicks, "id"))
    targets = {row.id: row.impression_id for row in found}
    new_clicks = _new(request.clicks, targets, "impression_id", rows.of_click)

    if writes:
        _count(db, experiment, phases, known, new_impressions, new_clicks)
        write_rows(db, impressions, new_impressions)
        write_rows(db, clicks, new_clicks)
    stored = len(new_impressions) + len(new_clicks)
    duplicates = len(request.impressions) + len(request.clicks) - stored
    return ReportEventsResponse(
        stored_count=stored,
        duplicate_count=duplicates,
        earlier_phase_count=sum(row.counted for row in new_impressions if row.phase < len(phases)),
        after_end_count=sum(not row.counted for row in new_impressions),
    )


def page_of(db: Connection, name: str, table: Table, after_id: str) -> ExportEventsResponse:
    """The next events of one table. It has none at the end."""
    experiment = lookup.require(db, experiment_table, name)
    query = select(table).where(table.c.experiment_id == experiment.id, table.c.id > after_id)
    found = db.execute(query.order_by(table.c.id).limit(_EXPORTED_AT_ONCE))
    rows = EventRows(experiment, experiments.phase_rows(db, experiment))
    if table is clicks:
        return ExportEventsResponse(clicks=map(rows.to_click, found))
    return ExportEventsResponse(impressions=map(rows.to_impression, found))


def _ids(events: Sequence[Event], field: str) -> list[str]:
    return _each(events, lambda event: check_id(field, getattr(event, field)))


def _new(
    events: Sequence[Event], owners: dict[str, str], field: str, to_row: Callable[[Event], EventRow]
) -> list[EventRow]:
    """The rows of the events whose ids are not in `owners`, which has `field` of each known one."""

    def row_if_new(event: Event) -> EventRow | None:
        key, owner = event.id, getattr(event, field)
        if key not in owners:
            owners[key] = owner
            return to_row(event)
        # Taken for a repeat, another event under the same id would be lost without a word.
        if owners[key] != owner:
            raise invalid(f"id: {shown(key)} was used for another {field}, {shown(owners[key])}")
        return None

    return [row for row in _each(events, row_if_new) if row]


def _each(events: Sequence[Event], work: Callable[[Event], Any]) -> list[Any]:
    """Says which event an error is about. Entering a context for each would cost more than it."""
    results: list[Any] = []
    try:
        for event in events:
            results.append(work(event))
    except SteerlineError:
        field = f"{event.DESCRIPTOR.name.lower()}s[{len(results)}]"
        with prefixed(f"line {event.line}" if event.line else field):
            raise
    return results


def _find(
    db: Connection, table: Table, column: str, experiment: Record, keys: Collection[str]
) -> Sequence[Record]:
    ours = table.c.experiment_id == experiment.id, is_one_of(db, table.c[column], keys)
    return db.execute(select(table).where(*ours)).all() if keys else []


def _count(
    db: Connection,
    experiment: Record,
    phases: Sequence[Record],
    known: Mapping[str, ImpressionRow],
    new_impressions: Sequence[ImpressionRow],
    new_clicks: Sequence[ClickRow],
) -> None:
    """Adds events that are not yet stored to the sums, and to the count of orphan clicks."""
    arrived = {row.id for row in new_impressions}
    clicked_now = Counter(row.impression_id for row in new_clicks)
    earlier = _find(db, clicks, "impression_id", experiment, arrived | clicked_now.keys())
    clicked_before = Counter(row.impression_id for row in earlier)
    clicked = clicked_now.keys() | clicked_before.keys()
    changes = [(row, 1, row.id in clicked) for row in new_impressions]
    changes += [
        (known[key], 0, True) for key in clicked_now.keys() - clicked_before if key in known
    ]
    _add_to_sums(db, phases, changes)

    orphaned = sum(n for key, n in clicked_now.items() if key not in known and key not in arrived)
    adopted = sum(n for key, n in clicked_before.items() if key in arrived)
    if orphaned != adopted:
        orphans = experiment.orphan_clicks + orphaned - adopted
        ours = update(experiment_table).filter_by(id=experiment.id)
        db.execute(ours.values(orphan_clicks=orphans))


def _add_to_sums(
    db: Connection, phases: Sequence[Record], changes: Iterable[tuple[ImpressionRow, int, bool]]
) -> None:
    """A change is an impression, whether it is new, and whether it has just become clicked."""
    by_phase: dict[int, tuple[dict[str, int], list[int]]] = defaultdict(lambda: ({}, []))
    for row, is_new, is_clicked in changes:
        if row.counted:
            users, cells = by_phase[row.phase]
            user, day = users.setdefault(row.user_id, len(users)), row.time // DAY_MILLISECONDS
            kind = row.shown if is_new else None
            counts = is_new, is_clicked, kind == FALLBACK, kind == NOTHING
            cells += user, row.arm, row.segment, day, *counts
    for number, (users, cells) in by_phase.items():
        added = np.array(cells, np.int64).reshape(-1, CELL_WIDTH)
        running_sums.add(db, phases[number - 1].id, list(users), added)
