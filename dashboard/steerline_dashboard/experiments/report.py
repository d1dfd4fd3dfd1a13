"""What one phase shows: health first, then the verdict, the arms, the days and the segments."""

from collections.abc import Mapping, Sequence

import streamlit as st
from markupsafe import Markup

from steerline.figures import estimate_cells
from steerline.records import optional
from steerline.v1.agreement_pb2 import Statistic
from steerline.v1.experiment_analysis_pb2 import ArmResult, ExperimentAnalysis
from steerline.v1.variants_pb2 import Variant
from steerline_dashboard.experiments import labels, trends
from steerline_dashboard.ui import text
from steerline_dashboard.ui.marks import chip, mark_of
from steerline_dashboard.ui.results import span
from steerline_dashboard.ui.tables import table

_REPORTING = """from steerline.v1.events_pb2 import Click, Impression

got = client.experiments.assign({name!r}, user_id)
shown = Impression(id=view_id, user_id=user_id, arm=got.arm, phase=got.phase, fallback=got.fallback)
client.experiments.report({name!r}, [shown, Click(id=click_id, impression_id=view_id)])"""


def show(analysis: ExperimentAnalysis) -> None:
    if not (analysis.series or analysis.health.orphan_clicks):
        advice = "Have your service report each impression and click. Generating is not showing."
        text.empty("No traffic yet", advice)
        st.code(_REPORTING.format(name=analysis.experiment), language="python")
        return
    marks = labels.arm_marks(analysis.design)
    st.subheader("Health", anchor=False)
    _health(analysis)
    st.subheader("Verdict", anchor=False)
    verdict = Markup("<b>{}:</b>").format(labels.words(analysis.verdict).capitalize())
    text.notice(text.joined(verdict, analysis.reason), labels.tone(analysis.verdict))
    _arms(analysis, marks, {"": analysis.arms})
    text.footnotes(
        f"Lifts are relative to {analysis.design.control}. Intervals hold at 95% however often you "
        "look. Coverage is the share of impressions that showed the arm's own text."
    )
    trends.show(analysis, marks)
    if analysis.segments:
        st.subheader("Segments", anchor=False)
        show_segments(analysis)


def show_segments(analysis: ExperimentAnalysis) -> None:
    by_segment = {each.segment: each.arms for each in analysis.segments}
    _arms(analysis, labels.arm_marks(analysis.design), by_segment)
    text.footnotes("Segments were fixed at launch, and have no say in the verdict.")


def _health(analysis: ExperimentAnalysis) -> None:
    health = analysis.health
    split = "Mismatch" if health.sample_ratio_mismatch else "As planned"
    checks = {
        "Split of users": (
            f"{split} (p = {health.srm_p:.2g})" if health.HasField("srm_p") else "Too few to test"
        ),
        "Users in two arms": f"{health.mixed_users:,}",
        "Clicks with no impression": f"{health.orphan_clicks:,}",
        "Fallback rate": f"{health.fallback_rate:.1%}",
    }
    for column, (name, value) in zip(st.columns([4, 3, 3, 3]), checks.items(), strict=True):
        column.metric(name, value)
    for warning in health.warnings:
        text.notice(warning, "warning")


def _arms(
    analysis: ExperimentAnalysis,
    marks: Mapping[str, Variant],
    by_segment: Mapping[str, Sequence[ArmResult]],
) -> None:
    """The segment "" is all traffic."""
    (metric, form), is_whole = labels.metric(analysis.design), "" in by_segment
    lifts = [_lift(arm) for arms in by_segment.values() for arm in arms]
    rows = []
    for segment, arms in by_segment.items():
        for index, arm in enumerate(arms):
            value = _estimate(arm, "value", "value_low", "value_high")
            row = [
                chip(marks[arm.arm]),
                *(f"{n:,}" for n in (arm.sums.users, arm.sums.impressions, arm.sums.clicks)),
                f"{arm.coverage:.1%}" if arm.HasField("coverage") else "-",
                *estimate_cells(value, form),
                *estimate_cells(_lift(arm), "+.1%"),
                span(_lift(arm), lifts, mark_of(marks[arm.arm]).colour),
            ]
            if arm.arm == analysis.design.control:
                row[-3:] = text.muted("control"), "", ""
            title = "" if index else text.strong(segment)
            verdict = labels.verdict(arm.verdict) if arm.verdict else ""
            rows.append([*row, verdict] if is_whole else [title, *row])
    numbers = ["Users", "Impressions", "Clicks", "Coverage", metric, "Interval", "Lift", "Interval"]
    columns = ["Arm", *numbers, ""]
    columns = [*columns, "Verdict"] if is_whole else ["Segment", *columns]
    table(columns, rows, numeric=numbers, name="Arms" if is_whole else "Segments")


def _lift(arm: ArmResult) -> Statistic:
    return _estimate(arm, "lift", "low", "high")


def _estimate(arm: ArmResult, *fields: str) -> Statistic:
    value, low, high = optional(arm, *fields).values()
    return Statistic(value=value, low=low, high=high)
