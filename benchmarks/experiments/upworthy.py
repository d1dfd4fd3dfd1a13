"""Verdicts on the Upworthy Research Archive's headline tests.

`python -m benchmarks.experiments.upworthy FILE` reads a row for each arm, with test_id, headline,
image_id, impressions, clicks and randomization_risk. The archive has no users or dates, so
each impression counts as a user, a test's first arm is its control, and weights are equal.
"""

import argparse
from collections import Counter, defaultdict
from collections.abc import Sequence

from benchmarks.experiments.traffic import design_for, single_impressions
from benchmarks.reporting import table
from steerline.experiment_records import verdict_in_words
from steerline.rows import Row
from steerline.tables import Table
from steerline.v1.experiment_analysis_pb2 import ExperimentAnalysis
from steerline_evaluators.stats.experiment import analyze
from steerline_evaluators.stats.user_sums import WHOLE, Place

VERDICTS = ("invalid", "too_early", "stop", "ship", "no_useful_gain", "wait")


def analysis_of(arms: Sequence[Row], fixed_horizon: bool = False) -> ExperimentAnalysis:
    sums = [single_impressions(*(int(a.text(n)) for n in ("impressions", "clicks"))) for a in arms]
    design = design_for([1] * len(arms), sum(each.users for each in sums))
    tally = {Place(position, WHOLE, 0): each for position, each in enumerate(sums)}
    return analyze(design, tally, days=None, fixed_horizon=fixed_horizon)


def report(label: str, tests: Sequence[Sequence[Row]]) -> list[object]:
    verdicts = Counter(verdict_in_words(analysis_of(arms).verdict) for arms in tests)
    twins = [pair for arms in tests if (pair := _twins(arms))]
    alarms = [
        sum(any(a.low * a.high > 0 for a in analysis_of(pair, fixed).arms) for pair in twins)
        for fixed in (False, True)
    ]
    shares = [f"{verdicts[name]} ({verdicts[name] / len(tests):.1%})" for name in VERDICTS]
    return [label, len(tests), *shares, len(twins), *(f"{n / len(twins):.1%}" for n in alarms)]


def _twins(arms: Sequence[Row]) -> list[Row] | None:
    """The first two arms with the same headline and image, which are close to an A/A test."""
    seen: dict[tuple[object, object], Row] = {}
    for arm in arms:
        if (first := seen.setdefault((arm.cells["headline"], arm.cells["image_id"]), arm)) != arm:
            return [first, arm]
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    tests = defaultdict(list)
    for row in Table(parser.parse_args().file).rows(["test_id", "impressions", "clicks"]):
        tests[row.text("test_id")].append(row)
    by_risk = defaultdict(list)
    for arms in tests.values():
        if len(arms) > 1:
            by_risk[arms[0].flag("randomization_risk")].append(arms)
    header = ["Weeks", "Tests", *VERDICTS, "Twin pairs", "Differ, sequential", "Differ, fixed"]
    print(table(header, [report("Sound", by_risk[False]), report("At risk", by_risk[True])]))


if __name__ == "__main__":
    main()
