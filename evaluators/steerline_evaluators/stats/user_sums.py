"""Sums over users, which are all that the analysis of an experiment needs."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Cells = NDArray[np.int64]
"""A row of counts for a user, an arm, a segment and a day, in the columns below."""
USER, ARM, SEGMENT, DAY, IMPRESSIONS, CLICKS, FALLBACKS, EMPTIES = range(8)
CELL_WIDTH = 8

MIXED = -1
"""Stands for the arm of users who were seen in more than one."""
WHOLE = -1
"""As a cell's segment, none. As the segment of sums, all impressions."""

_CELLS_AT_ONCE = 200_000


class Sums(NamedTuple):
    users: int = 0
    impressions: int = 0
    clicks: int = 0
    impressions_squared: int = 0
    clicks_squared: int = 0
    clicks_by_impressions: int = 0
    fallbacks: int = 0
    empties: int = 0

    @classmethod
    def total(cls, parts: Iterable[Self]) -> Self:
        return cls(*map(sum, zip(*parts, strict=True)))


class Place(NamedTuple):
    arm: int
    segment: int
    day: int


Tally = Mapping[Place, Sums]
"""What each day added. Days up to any date add up to the sums over users as of that date."""


def tally(cells: Cells) -> Tally:
    """`cells` must have all that is known of their users, in any order."""
    # Some users at a time, since the work takes many times the memory of its cells.
    count = 1 + len(cells) // _CELLS_AT_ONCE
    group = cells[:, USER] % count
    parts = (_steps(cells[group == number]) for number in range(count))
    return _by_place(np.concatenate([_added_up(part, len(Place._fields)) for part in parts]))


def tally_change(before: Cells, added: Cells) -> Tally:
    """What `added` adds to a tally. `before` must have all that was known of its users."""
    before = _shortened(before, added)
    undone = _steps(before)
    undone[:, len(Place._fields) :] *= -1
    return _by_place(np.concatenate([undone, _steps(np.concatenate([before, added]))]))


def merged(cells: Cells) -> Cells:
    """One row for each user, arm, segment and day, in that order."""
    return _added_up(cells, IMPRESSIONS)


def _shortened(before: Cells, added: Cells) -> Cells:
    """Makes one day of all a user's days before the first that changes, since those cancel out."""
    both = np.concatenate([before, added])
    untouched = np.full(both[:, USER].max() + 1, both[:, DAY].max())
    np.minimum.at(untouched, added[:, USER], added[:, DAY] - 1)
    # A user who turns up in a second arm leaves the first on every day.
    untouched[both[_of_mixed_users(both), USER]] = both[:, DAY].min()
    shortened = before.copy()
    shortened[:, DAY] = np.maximum(before[:, DAY], untouched[before[:, USER]])
    return merged(shortened)


def _steps(cells: Cells) -> NDArray[np.int64]:
    """For each cell, its place and how far it moves its user's terms of the sums."""
    if not len(cells):
        return np.empty((0, len(Place._fields) + len(Sums._fields)), np.int64)
    whole = cells.copy()
    whole[_of_mixed_users(cells), ARM] = MIXED
    sliced = whole[(whole[:, SEGMENT] != WHOLE) & (whole[:, ARM] != MIXED)]
    whole[:, SEGMENT] = WHOLE
    rows = merged(np.concatenate([whole, sliced]))
    first = _starts(_keys(rows, DAY))
    added = rows[:, [IMPRESSIONS, CLICKS]]
    running = np.cumsum(added, axis=0)
    running -= (running - added)[first][np.cumsum(first) - 1]
    (y, x), (y0, x0) = running.T, (running - added).T
    products = y * y - y0 * y0, x * x - x0 * x0, x * y - x0 * y0
    return np.column_stack([rows[:, ARM:IMPRESSIONS], first, added, *products, rows[:, FALLBACKS:]])


def _of_mixed_users(cells: Cells) -> NDArray[np.bool_]:
    users, arms = cells[:, USER], cells[:, ARM]
    any_arm = np.empty(users.max() + 1, np.int64)
    any_arm[users] = arms
    is_mixed = np.zeros(len(any_arm), bool)
    is_mixed[users[any_arm[users] != arms]] = True
    return is_mixed[users]


def _by_place(steps: NDArray[np.int64]) -> Tally:
    width = len(Place._fields)
    rows = _added_up(steps, width).tolist()
    return {Place(*row[:width]): Sums(*row[width:]) for row in rows if any(row[width:])}


def _added_up(rows: NDArray[np.int64], key_width: int) -> NDArray[np.int64]:
    if not len(rows):
        return rows
    keys = _keys(rows, key_width)
    order = np.argsort(keys, kind="stable")
    rows, starts = rows.take(order, axis=0), np.flatnonzero(_starts(keys[order]))
    totals = rows.take(starts, axis=0)
    if len(starts) < len(rows):
        totals[:, key_width:] = np.add.reduceat(rows[:, key_width:], starts)
    return totals


def _keys(rows: NDArray[np.int64], width: int) -> NDArray[np.int64]:
    """The first columns as one number, which sorts and compares several times faster."""
    keys = np.zeros(len(rows), np.int64)
    for column in rows[:, :width].T.copy():
        column -= column.min()
        keys = keys * (column.max() + 1) + column
    return keys


def _starts(keys: NDArray[np.int64]) -> NDArray[np.bool_]:
    return np.append(True, keys[1:] != keys[:-1])
