"""Simulated traffic, in which a few users see most of the impressions and some click far more."""

from collections.abc import Iterator, Sequence

import numpy as np

from steerline.v1.experiment_analysis_pb2 import ExperimentAnalysis
from steerline.v1.experiments_pb2 import Arm, ExperimentDesign
from steerline_evaluators.stats.experiment import analyze
from steerline_evaluators.stats.lift import click_through
from steerline_evaluators.stats.planning import Baseline
from steerline_evaluators.stats.splitting import shares
from steerline_evaluators.stats.user_sums import WHOLE, Cells, Sums, Tally, tally
from steerline_evaluators.stats.verdicts import FEWEST_DAYS

DAYS = 28


def simulate(
    random: np.random.Generator, users: int, weights: Sequence[float], lifts: Sequence[float]
) -> Cells:
    """Users arrive evenly over DAYS, and come back on a tenth of the later days.

    A user's impressions a visit are log-normal (σ = 1), and their CTR is Beta(1, 19), mean 5%.
    """
    arms = random.choice(len(weights), users, p=shares(weights))
    activity = random.lognormal(0, 1, users)
    ctr = np.minimum(random.beta(1, 19, users) * (1 + np.array(lifts)[arms]), 1)
    arrival, calendar = random.integers(DAYS, size=(users, 1)), np.arange(DAYS)
    returns = (calendar > arrival) & (random.random((users, DAYS), np.float32) < 0.1)
    user, day = np.nonzero((calendar == arrival) | returns)
    impressions = 1 + random.poisson(activity[user])
    clicks, none = random.binomial(impressions, ctr[user]), np.zeros_like(user)
    return np.column_stack([user, arms[user], none + WHOLE, day, impressions, clicks, none, none])


def pilot(random: np.random.Generator) -> Baseline:
    """What a planner would learn from earlier traffic of this kind."""
    sums = Sums.total(tally(simulate(random, 200_000, [1], [0])).values())
    rate = click_through(sums)
    return Baseline(rate.value, rate.variance * rate.users, sums.clicks / sums.users)


def design_for(weights: Sequence[float], users: int) -> ExperimentDesign:
    arms = [Arm(name=f"arm{number}", weight=weight) for number, weight in enumerate(weights)]
    return ExperimentDesign(arms=arms, control=arms[0].name, planned_users=users)


def daily_looks(
    design: ExperimentDesign, counts: Tally, fixed_horizon: bool = False
) -> Iterator[ExperimentAnalysis]:
    """What an analyst sees at the end of each day that can have a verdict."""
    for days in range(FEWEST_DAYS, DAYS + 1):
        so_far = {place: sums for place, sums in counts.items() if place.day < days}
        yield analyze(design, so_far, days=None, fixed_horizon=fixed_horizon)


def single_impressions(users: int, clicks: int) -> Sums:
    """The sums of users who each saw one impression."""
    return Sums(users, users, clicks, users, clicks, clicks)
