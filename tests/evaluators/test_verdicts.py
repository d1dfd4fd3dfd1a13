import numpy as np
import pytest

from benchmarks.experiments.traffic import (
    daily_looks,
    design_for,
    pilot,
    simulate,
    single_impressions,
)
from steerline.experiment_records import analysis_record
from steerline.v1.experiments_pb2 import ExperimentDesign
from steerline_evaluators.stats.experiment import analyze
from steerline_evaluators.stats.planning import plan
from steerline_evaluators.stats.user_sums import DAY, MIXED, WHOLE, Place, Sums, tally, tally_change
from steerline_evaluators.stats.verdicts import SHIP, STOP


def judged(*arms, days=7, mixed=0, off_arms=(), **rules):
    """Each arm is its sums, or its users and clicks at one impression a user."""
    sums = [arm if isinstance(arm, Sums) else single_impressions(*arm) for arm in arms]
    design = design_for([1] * len(arms), sum(each.users for each in sums) or 2)
    design.MergeFrom(ExperimentDesign(**rules))
    counts = {Place(arm, WHOLE, 0): each for arm, each in enumerate(sums)}
    counts[Place(MIXED, WHOLE, 0)] = Sums(mixed)
    return analysis_record(analyze(design, counts, days=days, off_arms=off_arms))


CONTROL, BETTER, WORSE = (10_000, 500), (10_000, 700), (10_000, 350)
PATCHY = single_impressions(*BETTER)._replace(fallbacks=1000, empties=1000)


@pytest.mark.parametrize(
    ("arms", "options", "verdict", "phrase"),
    [
        ([(5000, 250), (5400, 500)], {"days": 1}, "invalid", "48.1% / 51.9%"),
        ([CONTROL, BETTER], {"mixed": 250}, "invalid", "250 of 20,250 users"),
        ([CONTROL, BETTER], {"mixed": 150}, "ship", "+40.0%"),
        ([CONTROL, BETTER], {"days": 6}, "too_early", "7 days"),
        ([CONTROL, BETTER], {"days": None}, "ship", "arm1 is better than arm0"),
        ([(1000, 20), (1000, 149)], {}, "too_early", "150 clicks"),
        ([(0, 0), (0, 0)], {}, "too_early", "150 clicks"),
        ([Sums(2, 2000, 201, 2 * 10**6, 20_201, 201_000)] * 2, {}, "too_early", "8 users"),
        ([CONTROL, WORSE], {}, "stop", "arm1 is worse"),
        ([CONTROL, PATCHY], {"min_coverage": 0.9}, "stop", "80.0% of impressions"),
        ([CONTROL, PATCHY], {"min_coverage": 0.8}, "ship", "better"),
        ([CONTROL, (10_000, 0)], {}, "stop", "no clicks"),
        ([(10_000, 0), BETTER], {}, "wait", "arm0 has no clicks"),
        ([(200, 200), (200, 180)], {}, "wait", "arm0 do not vary"),
        ([CONTROL, CONTROL], {}, "wait", "may reach"),
        ([CONTROL, CONTROL], {"min_lift": 0.25}, "no_useful_gain", "25%"),
        ([CONTROL, CONTROL, BETTER], {}, "ship", "arm2"),
        ([CONTROL, WORSE, BETTER], {}, "ship", "arm2 is better"),
        ([CONTROL, BETTER, WORSE], {}, "ship", "arm2 is worse"),
        ([CONTROL, WORSE, CONTROL], {}, "wait", "arm1 is worse"),
        ([CONTROL, WORSE, WORSE], {}, "stop", "arm2 is worse"),
        ([CONTROL, WORSE, BETTER], {"off_arms": ["arm1"]}, "ship", "arm2"),
        ([CONTROL, BETTER], {"off_arms": ["arm1"]}, "stop", "switched off"),
    ],
)
def test_each_rule_gives_its_verdict_and_reason(arms, options, verdict, phrase):
    found = judged(*arms, **options)
    assert (found["verdict"], phrase in found["reason"]) == (verdict, True), found["reason"]


def test_a_zero_baseline_has_a_reason_and_no_numbers():
    arm = judged((10_000, 0), BETTER)["arms"]["arm1"]
    assert (arm["ctr"], arm["lift"], arm["low"], arm["p_value"]) == (0.07, None, None, None)


def test_more_arms_widen_each_interval():
    alone, among = (judged(CONTROL, *[BETTER] * n)["arms"]["arm1"] for n in (1, 3))
    assert among["low"] < alone["low"] < alone["lift"] == among["lift"]


def test_the_primary_metric_decides():
    # Twice the impressions, at a lower CTR, still bring more clicks.
    doubled = Sums(10_000, 20_000, 700, 40_000, 700, 1400)
    assert judged(CONTROL, doubled)["verdict"] == "stop"
    assert judged(CONTROL, doubled, metric="EXPERIMENT_METRIC_CLICKS_PER_USER")["verdict"] == "ship"


def test_a_large_tally_equals_one_made_in_two_steps():
    cells = simulate(np.random.default_rng(0), 100_000, [1, 1], [0, 0])
    odd = cells[:, DAY] % 2 == 1
    steps = tally(cells[odd]), tally_change(cells[odd], cells[~odd])
    places = steps[0].keys() | steps[1].keys()
    assert tally(cells) == {p: Sums.total(step.get(p, Sums()) for step in steps) for p in places}


def test_daily_looks_at_equal_arms_with_skewed_users_raise_few_false_alarms():
    random, design = np.random.default_rng(0), design_for([1, 1], 3000)
    runs = [tally(simulate(random, 3000, [1, 1], [0, 0])) for _ in range(200)]

    def alarms(**options):
        verdicts = ({look.verdict for look in daily_looks(design, run, **options)} for run in runs)
        return np.mean([bool(seen & {SHIP, STOP}) for seen in verdicts])

    assert alarms() <= 0.05 < alarms(fixed_horizon=True)


def test_a_planted_lift_is_found_at_the_planned_power():
    random = np.random.default_rng(0)
    users = plan(pilot(random), 0.3, [1, 1]).users
    runs = (tally(simulate(random, users, [1, 1], [0, 0.3])) for _ in range(200))
    found = [analyze(design_for([1, 1], users), run, days=28).verdict == SHIP for run in runs]
    # Three standard errors of 200 runs. The benchmark has more runs.
    assert np.mean(found) == pytest.approx(0.8, abs=0.085)
