"""The rules that turn an experiment's numbers into one verdict, and the words for it."""

from collections.abc import Collection, Sequence

from steerline.v1.experiment_analysis_pb2 import ArmResult, ExperimentAnalysis, ExperimentVerdict
from steerline_evaluators.stats.splitting import shares

INVALID = ExperimentVerdict.EXPERIMENT_VERDICT_INVALID
TOO_EARLY = ExperimentVerdict.EXPERIMENT_VERDICT_TOO_EARLY
STOP = ExperimentVerdict.EXPERIMENT_VERDICT_STOP
SHIP = ExperimentVerdict.EXPERIMENT_VERDICT_SHIP
NO_USEFUL_GAIN = ExperimentVerdict.EXPERIMENT_VERDICT_NO_USEFUL_GAIN
WAIT = ExperimentVerdict.EXPERIMENT_VERDICT_WAIT

FEWEST_DAYS = 7
FEWEST_CLICKS = 150
# However many clicks they bring, fewer users say too little about the spread between users.
FEWEST_USERS = 8
MOST_MIXED_SHARE = 0.01

_NOTABLE_FALLBACK_RATE = 0.05
_SUSPICIOUS_LIFT = 0.5
# An arm with no click has no interval. Where this many were due, it needs none.
_CLICKS_NEVER_MISSED = 50
# The experiment's verdict is that of its most promising arm, so one loser stops only itself.
_PROMISE = (SHIP, TOO_EARLY, WAIT, NO_USEFUL_GAIN, STOP)

_Finding = tuple[ExperimentVerdict.ValueType, str]


def judge(analysis: ExperimentAnalysis, off_arms: Collection[str]) -> None:
    """Fills in the verdicts, their reasons and the warnings."""
    control = next(arm for arm in analysis.arms if arm.arm == analysis.design.control)
    others = [arm for arm in analysis.arms if arm.arm != control.arm]
    analysis.health.warnings.extend(_warnings(analysis))
    if fault := _fault(analysis):
        analysis.verdict, analysis.reason = INVALID, fault
        for arm in others:
            arm.verdict = INVALID
        return
    for arm in others:
        is_off = arm.arm in off_arms
        finding = (STOP, f"{arm.arm} is switched off.") if is_off else _find(analysis, control, arm)
        arm.verdict, arm.reason = finding
    # An arm that is off has been dealt with, and must not hold up the others.
    running = [arm for arm in others if arm.arm not in off_arms] or others
    running.sort(key=lambda arm: (_PROMISE.index(arm.verdict), -arm.lift))
    analysis.verdict = running[0].verdict
    told = [arm for arm in running if arm.verdict in (analysis.verdict, STOP)]
    analysis.reason = " ".join(dict.fromkeys(arm.reason for arm in told))


def _fault(analysis: ExperimentAnalysis) -> str | None:
    health, users = analysis.health, [arm.sums.users for arm in analysis.arms]
    if health.mixed_users > MOST_MIXED_SHARE * (total := sum(users) + health.mixed_users):
        return (
            f"{health.mixed_users:,} of {total:,} users were seen in more than one arm. "
            "Check that each keeps one id and one arm."
        )
    if health.sample_ratio_mismatch:
        planned = shares([arm.weight for arm in analysis.design.arms])
        return (
            f"Sample-ratio mismatch: users are split {_split(shares(users))}, where the weights "
            f"say {_split(planned)} (p = {health.srm_p:.2g}). Check the weights, and that every "
            "arm reports all of its impressions."
        )
    return None


def _find(analysis: ExperimentAnalysis, control: ArmResult, arm: ArmResult) -> _Finding:
    design, name = analysis.design, arm.arm
    if analysis.HasField("days") and analysis.days < FEWEST_DAYS:
        return TOO_EARLY, f"A verdict needs {FEWEST_DAYS} days of data; it has {analysis.days}."
    if (clicks := max(control.sums.clicks, arm.sums.clicks)) < FEWEST_CLICKS:
        needed = f"{control.arm} or {name} needs {FEWEST_CLICKS} clicks"
        return TOO_EARLY, f"{needed}, and the most so far is {clicks}."
    if min(control.sums.users, arm.sums.users) < FEWEST_USERS:
        return TOO_EARLY, f"{control.arm} and {name} each need {FEWEST_USERS} users."
    if arm.HasField("coverage") and arm.coverage < design.min_coverage:
        return STOP, (
            f"{name} has its own text for {arm.coverage:.1%} of impressions, "
            f"under the guardrail of {design.min_coverage:.1%}."
        )
    if not arm.sums.clicks and (due := control.ctr * arm.sums.impressions) >= _CLICKS_NEVER_MISSED:
        return STOP, f"{name} has no clicks, where the CTR of {control.arm} would give {due:,.0f}."
    if not arm.HasField("low"):
        return WAIT, arm.reason
    lift = f"{arm.lift:+.1%} ({arm.low:+.1%} to {arm.high:+.1%})"
    if arm.high < 0:
        return STOP, f"{name} is worse than {control.arm}: {lift}."
    if arm.low > 0:
        return SHIP, f"{name} is better than {control.arm}: {lift}."
    useful = f"the smallest useful lift of {design.min_lift * 100:g}%"
    if arm.high < design.min_lift:
        return NO_USEFUL_GAIN, f"{name} stays under {useful}: {lift}."
    return WAIT, f"{name} may be no better than {control.arm}, or may reach {useful}: {lift}."


def _warnings(analysis: ExperimentAnalysis) -> list[str]:
    health, found = analysis.health, []
    if health.mixed_users:
        found.append(f"{health.mixed_users:,} user(s) were in several arms, and count in none.")
    if health.orphan_clicks:
        found.append(f"{health.orphan_clicks:,} click(s) have no impression, and are not counted.")
    for arm in analysis.arms:
        if arm.fallback_rate > _NOTABLE_FALLBACK_RATE:
            found.append(f"{arm.arm} showed a fallback for {arm.fallback_rate:.1%} of impressions.")
        if abs(arm.lift) > _SUSPICIOUS_LIFT and arm.low * arm.high > 0:
            found.append(f"A lift of {arm.lift:+.0%} is rare: check how {arm.arm} reports events.")
    return found


def _split(parts: Sequence[float]) -> str:
    return " / ".join(f"{part:.1%}" for part in parts)
