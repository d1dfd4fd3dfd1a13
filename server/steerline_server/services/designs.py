"""Checks an experiment's design, and fills in its defaults."""

import unicodedata
from collections.abc import Sequence

from steerline.errors import invalid
from steerline.v1.experiments_pb2 import EXPERIMENT_METRIC_CTR, ExperimentDesign
from steerline.wording import shown, unknown
from steerline_evaluators.stats.experiment import control_position
from steerline_evaluators.stats.planning import Baseline, plan

_ASSUMED_BASELINE = Baseline.of_ctr(0.03)
_MOST_PLANNED_USERS = 10**13


def complete(design: ExperimentDesign) -> None:
    """Defaults are written out, so that a later release cannot change a running experiment."""
    names = [arm.name for arm in design.arms]
    if len(names) < 2:
        raise invalid(f"arms: there must be two or more; got {shown(names)}")
    _require_distinct("arms", names)
    _require_distinct("segments", design.segments)
    design.control = design.control or names[0]
    if design.control not in names:
        raise invalid(f"control: {unknown('arm', design.control, names)}")
    design.metric = design.metric or EXPERIMENT_METRIC_CTR
    design.min_lift, design.min_coverage = design.min_lift, design.min_coverage
    for arm in design.arms:
        arm.weight = arm.weight
    if not design.planned_users:
        weights = [arm.weight for arm in design.arms]
        weights.insert(0, weights.pop(control_position(design)))
        users = plan(_ASSUMED_BASELINE, design.min_lift, weights).users
        design.planned_users = min(users, _MOST_PLANNED_USERS)


def _require_distinct(field: str, names: Sequence[str]) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if (key := unicodedata.normalize("NFKC", name).casefold().rstrip(".")) in seen:
            raise invalid(f"{field}: {shown(seen[key])} and {shown(name)} look like one name")
        seen[key] = name
