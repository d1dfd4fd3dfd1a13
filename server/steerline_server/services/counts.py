"""Gathers a table of users' counts, which was made elsewhere, for analysis."""

from array import array
from collections.abc import Iterable
from datetime import date
from functools import lru_cache

import numpy as np

from steerline.errors import SteerlineError, invalid, prefixed
from steerline.v1.experiment_analysis_pb2 import ExperimentAnalysis, UserCounts
from steerline.v1.experiments_pb2 import Arm, ExperimentDesign
from steerline.wording import shown
from steerline_evaluators.stats.experiment import EPOCH, analyze
from steerline_evaluators.stats.user_sums import (
    ARM,
    CELL_WIDTH,
    CLICKS,
    DAY,
    IMPRESSIONS,
    USER,
    WHOLE,
    Cells,
    tally,
)
from steerline_evaluators.stats.verdicts import FEWEST_DAYS
from steerline_server.services import designs
from steerline_server.store.event_rows import check_id

MAX_NAMES = 32
MAX_DAYS = 3660
# Sums of squares must fit in 64 bits.
MAX_USER_IMPRESSIONS = 1_000_000

_COUNTS = ("impressions", "clicks", "fallbacks", "empties")


class CountTable:
    def __init__(self, design: ExperimentDesign) -> None:
        for field in ("segments", "salt"):
            if getattr(design, field):
                raise invalid(f"design.{field}: has no effect on a table")
        self._design = design
        self._arms = {arm.name: position for position, arm in enumerate(design.arms)}
        self._segments: dict[str, int] = {}
        self._users: dict[str, int] = {}
        self._doubtful_lines: dict[int, int] = {}
        self._has_dates: bool | None = None
        self._cells = array("q")

    def add(self, rows: Iterable[UserCounts]) -> None:
        try:
            for row in rows:
                self._cells.extend(self._cell(row))
        except SteerlineError:
            with prefixed(f"line {row.line}"):
                raise

    def analyze(self, fixed_horizon: bool) -> ExperimentAnalysis:
        weighted = bool(self._design.arms)
        design, cells = self._design, np.frombuffer(self._cells, np.int64).reshape(-1, CELL_WIDTH)
        if fixed_horizon and design.planned_users:
            raise invalid("planned_users: has no effect with a fixed horizon")
        if not weighted:
            # By name, so that the order of the rows has no effect.
            design.arms.extend(Arm(name=name) for name in sorted(self._arms))
            cells[:, ARM] = np.argsort(np.argsort(list(self._arms)))[cells[:, ARM]]
        design.segments.extend(self._segments)
        design.control = design.control or self._named_control()
        design.planned_users = design.planned_users or max(len(self._users), 2)
        designs.complete(design)
        orphans = self._take_orphans(cells)
        days = int(np.ptp(cells[:, DAY])) + 1 if self._has_dates else None
        if days and days > MAX_DAYS:
            raise invalid(f"date: a table may span {MAX_DAYS} days; got {days}")
        analysis = analyze(
            design, tally(cells), days=days, orphan_clicks=orphans, fixed_horizon=fixed_horizon
        )
        if analysis.health.sample_ratio_mismatch and not weighted:
            analysis.reason += " Equal weights were assumed; --weight ARM=N gives others."
        if days and len(analysis.series) < FEWEST_DAYS <= days:
            analysis.health.warnings.append(
                f"Only {len(analysis.series)} of the {days} days have rows. "
                "If a date is wrong, it is too early for a verdict."
            )
        analysis.segments.sort(key=lambda result: result.segment)
        analysis.design.segments.sort()
        return analysis

    def _cell(self, row: UserCounts) -> tuple[int, ...]:
        counts = [getattr(row, name) for name in _COUNTS]
        for name, count in zip(_COUNTS, counts, strict=True):
            if not 0 <= count <= MAX_USER_IMPRESSIONS:
                raise invalid(f"{name}: must be from 0 to {MAX_USER_IMPRESSIONS}; got {count}")
        impressions, clicks, fallbacks, empties = counts
        if fallbacks + empties > impressions:
            raise invalid(f"fallbacks and empties: must be among the {impressions} impressions")
        if self._has_dates is None:
            self._has_dates = bool(row.date)
        if self._has_dates != bool(row.date):
            raise invalid("date: must be in every row or in none")
        if self._design.arms and row.arm not in self._arms:
            raise invalid(f"arm: {shown(row.arm)} has no weight; give one for every arm")
        user = self._users.setdefault(check_id("user", row.user_id), len(self._users))
        if clicks > impressions:
            self._doubtful_lines[user] = row.line
        segment = _position(self._segments, "segment", row.segment) if row.segment else WHOLE
        return user, _position(self._arms, "arm", row.arm), segment, _day(row.date), *counts

    def _named_control(self) -> str:
        for name in self._arms:
            if name.casefold() == "control":
                return name
        raise invalid(f"control: must be given; the arms are: {', '.join(sorted(self._arms))}")

    def _take_orphans(self, cells: Cells) -> int:
        """Removes the clicks of users who have no impression, and returns how many."""
        users = cells[:, USER]
        seen, clicked = (np.bincount(users, cells[:, column]) for column in (IMPRESSIONS, CLICKS))
        for user in np.flatnonzero(seen > MAX_USER_IMPRESSIONS):
            bound = f"a user may have {MAX_USER_IMPRESSIONS}"
            raise invalid(f"impressions: {bound}; {shown(list(self._users)[user])} has more")
        # A click may be logged a day after its impression, so only a user's total can tell.
        for user in np.flatnonzero((clicked > seen) & (seen > 0)):
            raise invalid(
                f"line {self._doubtful_lines[int(user)]}: clicks: the user "
                f"{shown(list(self._users)[user])} has {clicked[user]:.0f} for {seen[user]:.0f} "
                "impression(s); count an impression as clicked once"
            )
        cells[seen[users] == 0, CLICKS] = 0
        return int(clicked[seen == 0].sum())


def _position(known: dict[str, int], field: str, name: str) -> int:
    if name not in known and len(known) == MAX_NAMES:
        raise invalid(f"{field}: a table may have {MAX_NAMES}, and {shown(name)} is one more")
    return known[name] if name in known else known.setdefault(check_id(field, name), len(known))


@lru_cache(maxsize=MAX_DAYS)
def _day(text: str) -> int:
    try:
        return (date.fromisoformat(text) - EPOCH).days if text else 0
    except ValueError:
        raise invalid(f"date: must be YYYY-MM-DD; got {shown(text)}") from None
