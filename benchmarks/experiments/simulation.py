"""False alarms and power on simulated traffic: `python -m benchmarks.experiments.simulation`."""

import argparse
from collections import Counter
from collections.abc import Sequence

import numpy as np

from benchmarks.experiments.traffic import (
    daily_looks,
    design_for,
    pilot,
    simulate,
    single_impressions,
)
from benchmarks.reporting import table
from steerline_evaluators.stats.experiment import analyze
from steerline_evaluators.stats.planning import plan
from steerline_evaluators.stats.user_sums import (
    ARM,
    CLICKS,
    IMPRESSIONS,
    WHOLE,
    Cells,
    Place,
    Sums,
    tally,
)
from steerline_evaluators.stats.verdicts import INVALID, SHIP, STOP


def false_alarms(
    random: np.random.Generator, runs: int, weights: Sequence[int], users: int, planned: int
) -> list[str]:
    design, counts = design_for(weights, planned), Counter[str]()
    for _ in range(runs):
        cells = simulate(random, users, weights, [0] * len(weights))
        sums = tally(cells)
        ours, fixed = (
            {arm.verdict for look in daily_looks(design, sums, once) for arm in look.arms}
            for once in (False, True)
        )
        naive = analyze(design, _by_impression(cells), days=None, fixed_horizon=True)
        counts["ours"] += bool(ours & {SHIP, STOP})
        counts["invalid"] += INVALID in ours
        counts["fixed"] += bool(fixed & {SHIP, STOP})
        counts["naive"] += any(arm.low * arm.high > 0 for arm in naive.arms)
    rates = (f"{counts[name] / runs:.1%}" for name in ("ours", "invalid", "fixed", "naive"))
    return [":".join(map(str, weights)), f"{users:,}", f"{planned:,}", *rates]


def power(random: np.random.Generator, runs: int, weights: Sequence[int], lift: float) -> list[str]:
    users = plan(pilot(random), lift, weights).users
    design, lifts = design_for(weights, users), [0] * (len(weights) - 1) + [lift]
    ever = at_end = 0
    for _ in range(runs):
        looks = daily_looks(design, tally(simulate(random, users, weights, lifts)))
        found = [look.arms[-1].verdict == SHIP for look in looks]
        ever, at_end = ever + any(found), at_end + found[-1]
    rates = f"{at_end / runs:.1%}", f"{ever / runs:.1%}"
    return [":".join(map(str, weights)), f"{lift:.0%}", f"{users:,}", *rates]


def _by_impression(cells: Cells) -> dict[Place, Sums]:
    """As if each impression were a user of its own."""
    totals = (np.bincount(cells[:, ARM], cells[:, column]) for column in (IMPRESSIONS, CLICKS))
    return {
        Place(arm, WHOLE, 0): single_impressions(int(seen), int(clicked))
        for arm, (seen, clicked) in enumerate(zip(*totals, strict=True))
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    runs, random = parser.parse_args().runs, np.random.default_rng(0)
    cases = [
        ([1, 1], 4000, 4000),
        ([1, 1], 20_000, 2000),
        ([9, 1], 4000, 4000),
        ([1, 1, 1, 1], 8000, 8000),
    ]
    header = ["Split", "Users", "Planned", "Ship or stop", "Invalid"]
    header += ["Fixed intervals, daily", "By impression, once"]
    print(table(header, (false_alarms(random, runs, *case) for case in cases)), end="\n\n")
    lifts = [([1, 1], 0.1), ([1, 1], 0.2), ([1, 1, 1, 1], 0.2)]
    header = ["Split", "Lift", "Planned users", "Found on the last day", "On any day"]
    print(table(header, (power(random, runs, *case) for case in lifts)))


if __name__ == "__main__":
    main()
