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
    return _by_place(_steps(cells))


def tally_change(before: Cells, after: Cells) -> Tally:
    """What to add to a tally when some users' cells change."""
    undone = _steps(before)
    undone[:, len(Place._fields) :] *= -1
    return _by_place(np.concatenate([undone, _steps(after)]))


def merged(cells: Cells) -> Cells:
    """One row for each user, arm, segment and day, in that order."""
    return _added_up(cells, IMPRESSIONS)


def _steps(cells: Cells) -> NDArray[np.int64]:
    """For each cell, its place and how far it moves its user's terms of the sums."""
    if not len(cells):
        return np.empty((0, len(Place._fields) + len(Sums._fields)), np.int64)
    whole = cells.copy()
    whole[_of_mixed_users(cells), ARM] = MIXED
    sliced = whole[(whole[:, SEGMENT] != WHOLE) & (whole[:, ARM] != MIXED)]
    whole[:, SEGMENT] = WHOLE
    rows = merged(np.concatenate([whole, sliced]))
    first = _starts(rows[:, :DAY])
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
    return np.isin(users, users[any_arm[users] != arms])


def _by_place(steps: NDArray[np.int64]) -> Tally:
    width = len(Place._fields)
    rows = _added_up(steps, width).tolist()
    return {Place(*row[:width]): Sums(*row[width:]) for row in rows if any(row[width:])}


def _added_up(rows: NDArray[np.int64], key_width: int) -> NDArray[np.int64]:
    if not len(rows):
        return rows
    # Sorting by one packed key is several times faster than by each column in turn.
    keys = rows[:, :key_width] - rows[:, :key_width].min(axis=0)
    rows = rows[np.argsort(np.ravel_multi_index(tuple(keys.T), tuple(keys.max(axis=0) + 1)))]
    starts = np.flatnonzero(_starts(rows[:, :key_width]))
    return np.hstack([rows[starts, :key_width], np.add.reduceat(rows[:, key_width:], starts)])


def _starts(keys: NDArray[np.int64]) -> NDArray[np.bool_]:
    return np.append(True, (keys[1:] != keys[:-1]).any(axis=1))
