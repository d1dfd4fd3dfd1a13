"""The primary metric and the lift as of each day, with their intervals."""

from collections.abc import Mapping, Sequence

import streamlit as st

from steerline.records import Record, optional
from steerline.v1.experiment_analysis_pb2 import ExperimentAnalysis
from steerline.v1.variants_pb2 import Variant
from steerline_dashboard.experiments import labels
from steerline_dashboard.ui import charts, text

_DAY = {
    "field": "date",
    "type": "temporal",
    "title": None,
    "scale": {"type": "utc"},
    "axis": {"format": "%b %-d", "tickMinStep": 86_400_000, "tickCount": 6},
}
# More marks than this on a line would run together.
_MOST_POINTS = 31


def show(analysis: ExperimentAnalysis, marks: Mapping[str, Variant]) -> None:
    if len(analysis.series) < 2:
        text.footnotes("Charts start on the second day of traffic.")
        return
    metric, form = labels.metric(analysis.design)
    values = _rows(analysis, "value", "value_low", "value_high")
    lifts = _rows(analysis, "lift", "low", "high")
    views = (metric, form, values, False), ("Lift", "+.1%", lifts, True)
    for column, (name, shown_as, rows, has_zero) in zip(
        st.columns(2, gap="large"), views, strict=True
    ):
        title = f"{name} to date{', simulated' * analysis.simulated}"
        with column:
            st.subheader(title, anchor=False)
            if not rows:
                text.footnotes("It needs clicks from users who differ.")
                continue
            drawn = {arm: mark for arm, mark in marks.items() if any(r["arm"] == arm for r in rows)}
            spec = _spec(drawn, name, shown_as, _domain(rows, has_zero), has_zero)
            charts.draw(rows, spec, alt=f"{title}, for each arm, with its interval", height=300)


def _rows(analysis: ExperimentAnalysis, *fields: str) -> list[Record]:
    step, rows = -(-len(analysis.series) // _MOST_POINTS), []
    for age, day in enumerate(reversed(analysis.series)):
        for arm in day.arms:
            value, low, high = optional(arm, *fields).values()
            if value is not None:
                place = {"date": day.date, "day": f"{day.date} UTC", "is_marked": age % step == 0}
                rows.append(place | {"arm": arm.arm, "value": value, "low": low, "high": high})
    return rows[::-1]


def _domain(rows: Sequence[Record], has_zero: bool) -> list[float]:
    """The first days' intervals are so wide that they would flatten the rest, so they run off."""
    ends = [row[end] for row in rows[len(rows) // 4 :] for end in ("low", "high")]
    known = [each for each in (*ends, *(row["value"] for row in rows)) if each is not None]
    known += [0] * has_zero
    return [min(known), max(known)]


def _spec(
    marks: Mapping[str, Variant], name: str, form: str, domain: list[float], has_zero: bool
) -> charts.Spec:
    by_arm = charts.by_variant(marks, "arm")
    y = {
        "type": "quantitative",
        "title": None,
        "scale": {"domain": domain, "nice": True, "zero": False, "clamp": True},
        # The tilde drops trailing zeros.
        "axis": {"format": f"{form[:-1]}~{form[-1]}", "tickCount": 6},
    }
    line = {"x": _DAY, "y": y | {"field": "value"}, "color": by_arm["color"]}
    titles = {"value": name, "low": "From", "high": "To"}
    tooltip = [
        {"field": "arm", "title": "Arm"},
        {"field": "day", "title": "As of"},
        *({"field": field, "title": title, "format": form} for field, title in titles.items()),
    ]
    layers: list[charts.Spec] = [
        {
            "mark": {"type": "area", "opacity": 0.14},
            "encoding": line | {"y": y | {"field": "low"}, "y2": {"field": "high"}},
        },
        {"mark": {"type": "line", "strokeWidth": 2}, "encoding": line},
        {
            "transform": [{"filter": "datum.is_marked"}],
            "mark": {"type": "point", "filled": True, "size": 55, "opacity": 1},
            "encoding": line | {"shape": by_arm["shape"], "tooltip": tooltip},
        },
    ]
    if has_zero:
        rule = {"type": "rule", "color": charts.NEUTRAL, "strokeDash": [4, 3]}
        zero = {"data": {"values": [{"value": 0}]}, "mark": rule, "encoding": {"y": line["y"]}}
        layers.insert(1, zero)
    return {"layer": layers}
