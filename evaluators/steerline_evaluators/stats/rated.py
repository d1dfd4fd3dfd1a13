"""What ratings say of variants. Raters are averaged first: five ratings are not five samples."""

from typing import NamedTuple

import numpy as np

from steerline_evaluators.stats.intervals import ALPHA, fewest_prompts, paired_test, unanimous
from steerline_evaluators.stats.jackknife import Estimate, Floats, Integers
from steerline_evaluators.stats.means import mean_estimate, means_by
from steerline_evaluators.stats.ratings import Statistic


class Contest(NamedTuple):
    """A value that is tested against the one that means no difference."""

    statistic: Statistic
    prompt_count: int
    p_value: float | None = None

    @property
    def significant(self) -> bool:
        return self.p_value is not None and self.p_value < ALPHA


class Outputs(NamedTuple):
    """Each output's mean rating, and its prompt."""

    values: Floats
    prompts: Integers

    def on(self, prompts: Integers) -> Estimate:
        kept = np.isin(self.prompts, prompts)
        return mean_estimate(self.values[kept], self.prompts[kept])


def by_output(outputs: Integers, scores: Floats, prompts: Integers) -> Outputs:
    """Each argument has an entry for each rating."""
    firsts, values = means_by(outputs, scores)
    return Outputs(values, prompts[firsts])


def difference(variant: Outputs, baseline: Outputs, comparisons: int) -> Contest:
    """On the prompts that both have, and corrected for the number of comparisons."""
    if not len(shared := np.intersect1d(variant.prompts, baseline.prompts)):
        return Contest(Statistic(reason="no prompt has a rating for both"), 0)
    return _contest(variant.on(shared), baseline.on(shared), comparisons)


def win_rate(pairs: Outputs, comparisons: int) -> Contest:
    """From each pair's mean of 1 for a win, 0 for a loss and ½ for a tie."""
    rate = mean_estimate(*pairs)
    if not np.ptp(pairs.values):
        # Eight wins in eight have no variance, and are no proof of a rate of 1: the sign test.
        count = len(rate.left_out)
        p_value = min(2 * comparisons * (0.5 / max(rate.value, 1 - rate.value)) ** count, 1)
        ends = unanimous(rate.value, count, 0, 1, comparisons)
        return Contest(Statistic(rate.value, *ends), count, p_value)
    contest = _contest(rate, Estimate(0.5, np.full_like(rate.left_out, 0.5)), comparisons)
    *leads, reason = contest.statistic
    value, low, high = (lead if lead is None else min(max(lead + 0.5, 0), 1) for lead in leads)
    return contest._replace(statistic=Statistic(value, low, high, reason))


def _contest(ours: Estimate, theirs: Estimate, comparisons: int) -> Contest:
    value, prompts = ours.value - theirs.value, len(ours.left_out)
    if prompts < (fewest := fewest_prompts(comparisons)):
        reason = f"no interval: it needs at least {fewest} prompts that have a rating for both"
        return Contest(Statistic(value, reason=reason), prompts)
    low, high, p_value = paired_test(ours, theirs, comparisons)
    return Contest(Statistic(value, low, high), prompts, p_value)
