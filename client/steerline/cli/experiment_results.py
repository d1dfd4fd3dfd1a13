"""Prints experiments, plans and analyses for people."""

from collections.abc import Sequence

from steerline.cli.printing import print_record
from steerline.cli.terminal import print_table, print_text
from steerline.experiment_records import experiment_record, verdict_in_words
from steerline.v1.experiment_analysis_pb2 import (
    ArmResult,
    ExperimentAnalysis,
    PlanExperimentResponse,
)
from steerline.v1.experiments_pb2 import EXPERIMENT_METRIC_CLICKS_PER_USER, Experiment
from steerline.wording import counted

_FRACTIONS = ("min_lift", "min_coverage")
_STATES = {True: "on", False: "off"}


def print_experiment(experiment: Experiment) -> None:
    record = experiment_record(experiment)
    arms = record.pop("arms")
    record["simulated"] = "yes" if experiment.simulated else None
    record |= {key: record[key] and f"{record[key] * 100:g}%" for key in _FRACTIONS}
    print_record({key: value for key, value in record.items() if value}, as_json=False)
    total = sum(arm["weight"] for arm in arms)
    rows = [
        [a["name"], a["variant"] or "(external)", f"{a['weight'] / total:.1%}", _STATES[a["on"]]]
        for a in arms
    ]
    print_table([[""], ["arm", "variant", "share", "state"], *rows])


def print_plan(plan: PlanExperimentResponse) -> None:
    arms = " + ".join(f"{users:,}" for users in plan.arm_users)
    days = f", which takes {plan.days:,} days" if plan.HasField("days") else ""
    print_text(f"It needs {plan.users:,} users ({arms}){days}.")
    print_text(
        f"One look at the end would need about {plan.fixed_horizon_users:,}; being free to look "
        f"every day costs {plan.sequential_cost:.1f} times that."
    )
    print_text(f"Launch it with --planned-users {plan.users}.")


def print_analysis(analysis: ExperimentAnalysis, daily: bool) -> None:
    if analysis.experiment:
        label = ", on SIMULATED traffic" * analysis.simulated
        days = counted(analysis.days, "day")
        print_text(f"Experiment {analysis.experiment}, phase {analysis.phase}, {days}{label}\n")
    _print_health(analysis)
    print_text(f"\nVerdict: {verdict_in_words(analysis.verdict)}. {analysis.reason}\n")
    _print_slices(analysis, "", [("", analysis.arms)])
    if analysis.segments:
        print_text("")
        _print_slices(analysis, "segment", [(s.segment, s.arms) for s in analysis.segments])
    if daily and analysis.series:
        print_text("")
        _print_slices(analysis, "as of", [(day.date, day.arms) for day in analysis.series])
    looks = "for one planned look" if analysis.fixed_horizon else "however often you look"
    print_text(f"\nLifts are relative to {analysis.design.control}. Intervals hold at 95% {looks}.")
    if not analysis.HasField("days"):
        print_text("The table has no date column, so the rule on days is skipped.")


def _print_health(analysis: ExperimentAnalysis) -> None:
    health = analysis.health
    split = "MISMATCH" if health.sample_ratio_mismatch else "as planned"
    rows = [
        ("Split", f"{split} (p = {health.srm_p:.2g})" if health.HasField("srm_p") else "too few"),
        ("Users in two arms", f"{health.mixed_users:,}"),
        ("Orphan clicks", f"{health.orphan_clicks:,}"),
        ("Fallback rate", f"{health.fallback_rate:.1%}"),
    ]
    print_table([*rows, *((f"Warning: {warning}",) for warning in health.warnings)])


def _print_slices(
    analysis: ExperimentAnalysis, title: str, slices: Sequence[tuple[str, Sequence[ArmResult]]]
) -> None:
    per_user = analysis.design.metric == EXPERIMENT_METRIC_CLICKS_PER_USER
    header = [title, "arm", "users", "impressions", "clicks", "CTR", *["clicks a user"] * per_user]
    rows = [[*header, "coverage", "lift", "interval", "" if title else "verdict"]]
    for name, arms in slices:
        for index, arm in enumerate(arms):
            is_control, sums = arm.arm == analysis.design.control, arm.sums
            counts = [f"{count:,}" for count in (sums.users, sums.impressions, sums.clicks)]
            values = [_shown(arm, "ctr", ".2%"), *[_shown(arm, "value", ".4g")] * per_user]
            lift = "control" if is_control else _shown(arm, "lift", "+.1%")
            interval = f"[{arm.low:+.1%}, {arm.high:+.1%}]" if arm.HasField("low") else ""
            verdict = verdict_in_words(arm.verdict) if arm.verdict else ""
            outcome = [_shown(arm, "coverage", ".1%"), lift, interval, verdict]
            rows.append(["" if index else name, arm.arm, *counts, *values, *outcome])
    print_table(rows if title else [row[1:] for row in rows])


def _shown(arm: ArmResult, field: str, form: str) -> str:
    return format(getattr(arm, field), form) if arm.HasField(field) else "-"  # type: ignore[arg-type]
