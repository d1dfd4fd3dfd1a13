"""The analysis of an experiment: health, each arm's lift, segments and days, from sums alone."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date, timedelta

from steerline.v1.experiment_analysis_pb2 import ArmResult, ArmSums, ExperimentAnalysis
from steerline.v1.experiments_pb2 import EXPERIMENT_METRIC_CLICKS_PER_USER, ExperimentDesign
from steerline_evaluators.stats import lift
from steerline_evaluators.stats.lift import Rate
from steerline_evaluators.stats.splitting import SRM_THRESHOLD, sample_ratio_p, shares
from steerline_evaluators.stats.user_sums import MIXED, WHOLE, Place, Sums, Tally
from steerline_evaluators.stats.verdicts import judge

EPOCH = date(1970, 1, 1)


def analyze(
    design: ExperimentDesign,
    tally: Tally,
    *,
    days: int | None,
    orphan_clicks: int = 0,
    off_arms: Collection[str] = (),
    fixed_horizon: bool = False,
) -> ExperimentAnalysis:
    """`design` must name its control and planned users. Without `days`, there is no series."""
    analysis = ExperimentAnalysis(design=design, days=days, fixed_horizon=fixed_horizon)
    comparer, arms, totals = _Comparer(design, fixed_horizon), range(len(design.arms)), _sum(tally)
    whole = [totals[arm, WHOLE] for arm in arms]
    analysis.arms.extend(comparer.results(whole))
    for position, segment in enumerate(design.segments):
        sums = [totals[arm, position] for arm in arms]
        analysis.segments.add(segment=segment, arms=comparer.results(sums, len(design.segments)))
    if days is not None:
        _add_series(analysis, comparer, tally)

    health, everyone = analysis.health, Sums.total(whole)
    health.mixed_users, health.orphan_clicks = totals[MIXED, WHOLE].users, orphan_clicks
    health.sample_ratio_mismatch = False
    weights = [arm.weight for arm in design.arms]
    if (p_value := sample_ratio_p([sums.users for sums in whole], weights)) is not None:
        health.srm_p, health.sample_ratio_mismatch = p_value, p_value < SRM_THRESHOLD
    if everyone.impressions:
        health.fallback_rate = everyone.fallbacks / everyone.impressions
    judge(analysis, off_arms)
    return analysis


def primary_rate(design: ExperimentDesign, sums: Sums) -> Rate | None:
    """None until there is enough to give it a variance."""
    if sums.users < 2 or not sums.impressions:
        return None
    if design.metric == EXPERIMENT_METRIC_CLICKS_PER_USER:
        return lift.mean(sums.clicks, sums.clicks_squared, sums.users)
    return lift.click_through(sums)


def control_position(design: ExperimentDesign) -> int:
    return [arm.name for arm in design.arms].index(design.control)


def _sum(tally: Tally) -> dict[tuple[int, int], Sums]:
    """By arm and segment."""
    days = defaultdict(list)
    for place, sums in tally.items():
        days[place.arm, place.segment].append(sums)
    return defaultdict(Sums, {key: Sums.total(parts) for key, parts in days.items()})


def _add_series(analysis: ExperimentAnalysis, comparer: "_Comparer", tally: Tally) -> None:
    so_far = [Sums()] * len(analysis.arms)
    for day in sorted({place.day for place in tally}):
        added = [tally.get(Place(arm, WHOLE, day), Sums()) for arm in range(len(so_far))]
        so_far = [Sums.total(pair) for pair in zip(so_far, added, strict=True)]
        analysis.series.add(
            date=(EPOCH + timedelta(day)).isoformat(),
            arms=comparer.results(so_far),
            impressions=[sums.impressions for sums in added],
            clicks=[sums.clicks for sums in added],
        )


@dataclass(frozen=True)
class _Comparer:
    design: ExperimentDesign
    fixed_horizon: bool

    def results(self, sums: Sequence[Sums], slices: int = 1) -> list[ArmResult]:
        """Each arm's. `slices` is how many such sets of comparisons share the error rate."""
        design, control = self.design, control_position(self.design)
        planned = [design.planned_users * each for each in shares([a.weight for a in design.arms])]
        rates = [primary_rate(design, each) for each in sums]
        results = [_counted(arm.name, each) for arm, each in zip(design.arms, sums, strict=True)]
        for position, (result, rate) in enumerate(zip(results, rates, strict=True)):
            if rate:
                self._add_value(result, rate, planned[position])
            if position != control:
                pair = planned[control] + planned[position]
                self._add_lift(result, rates[control], rate, pair, (len(sums) - 1) * slices)
        return results

    def _add_value(self, result: ArmResult, rate: Rate, planned: float) -> None:
        result.value = rate.value
        if rate.variance:
            once = lift.fixed_multiplier(rate.users - 1)
            errors = once if self.fixed_horizon else lift.sequential_multiplier(rate.users, planned)
            reach = errors * math.sqrt(rate.variance)
            highest = math.inf if self.design.metric == EXPERIMENT_METRIC_CLICKS_PER_USER else 1
            result.value_low = max(rate.value - reach, 0)
            result.value_high = min(rate.value + reach, highest)

    def _add_lift(
        self,
        result: ArmResult,
        control: Rate | None,
        rate: Rate | None,
        planned: float,
        comparisons: int,
    ) -> None:
        names, undefined = (self.design.control, result.arm), f"{result.arm} has no lift, because"
        if not (control and rate):
            result.reason = f"{undefined} {names[bool(control)]} has under two users."
        elif not (control.value and rate.value):
            result.reason = f"{undefined} {names[bool(control.value)]} has no clicks."
        elif not (control.variance and rate.variance):
            result.reason = f"{undefined} the users of {names[bool(control.variance)]} do not vary."
        else:
            found = lift.relative_lift(control, rate)
            if self.fixed_horizon:
                test = lift.fixed_test(found, comparisons)
            else:
                test = lift.sequential_test(found, planned, comparisons)
            result.lift, result.p_value = found.value, test.p_value
            result.low, result.high = max(test.low, -1), test.high


def _counted(name: str, sums: Sums) -> ArmResult:
    result = ArmResult(arm=name, sums=ArmSums(**sums._asdict()))
    if sums.impressions:
        result.ctr = sums.clicks / sums.impressions
        result.fallback_rate = sums.fallbacks / sums.impressions
        result.coverage = (sums.impressions - sums.fallbacks - sums.empties) / sums.impressions
    return result
