"""Click-through by arm, for head and long-tail items, from a catalogue's experiments."""

from itertools import islice
from typing import Any

import streamlit as st

from steerline.records import optional
from steerline.v1.experiment_analysis_pb2 import ExperimentAnalysis
from steerline.v1.experiments_pb2 import Experiment
from steerline.v1.query_service_pb2 import ItemCatalogue
from steerline_dashboard import session
from steerline_dashboard.experiments import labels, report
from steerline_dashboard.queries import arms
from steerline_dashboard.ui import charts, links, text
from steerline_dashboard.ui.tables import MOST_CHOICES

_SEGMENTS = {"head": "Head: items with clicks in the log", "tail": "Long tail: items with none"}


def show(catalogue: ItemCatalogue) -> None:
    own = {each.variant.name for each in catalogue.variants}
    if not own:
        return
    st.subheader("Click-through", anchor=False)
    newest = islice(session.client().experiments.list(), MOST_CHOICES)
    found = {each.name: each for each in newest if own & _variants(each)}
    if not found:
        names = [each.name for each in arms.serving(catalogue)]
        plan = links.link("Plan one", "experiments", new=1, variant=names, segment=list(_SEGMENTS))
        return text.write(text.muted("No experiment tests these arms yet."), plan)
    name = next(iter(found))
    if len(found) > 1:
        name = st.selectbox("Experiment", list(found), key="test", bind="query-params", width=320)
    analysis = session.client().experiments.analyze(name)
    text.write(
        links.link(name, "experiments", experiment=name),
        labels.simulated(found[name]),
        labels.verdict(analysis.verdict),
        text.muted(analysis.reason),
    )
    if _SEGMENTS.keys() - analysis.design.segments:
        return text.footnotes("Start a phase with the segments head and tail, to see them apart.")
    if not analysis.series:
        return text.footnotes("It has no traffic yet.")
    for column, segment in zip(st.columns(2, gap="large"), _SEGMENTS, strict=True):
        with column:
            text.write(text.strong(_SEGMENTS[segment]))
            _chart(analysis, segment)
    with st.expander("The numbers"):
        report.show_segments(analysis)


def _variants(experiment: Experiment) -> set[str]:
    return {arm.variant for arm in experiment.phases[-1].design.arms}


def _chart(analysis: ExperimentAnalysis, segment: str) -> None:
    """Coverage stands beside each bar, since an arm's fallbacks count towards its clicks."""
    marks, (metric, form) = labels.arm_marks(analysis.design), labels.metric(analysis.design)
    rows: list[dict[str, Any]] = [
        {"segment": each.segment, "arm": arm.arm, "covers": f"covers {arm.coverage:.0%}"}
        | optional(arm, "value", "value_low", "value_high")
        | {"end": max(arm.value, arm.value_high)}
        for each in analysis.segments
        for arm in each.arms
        if arm.HasField("value")
    ]
    # One scale for both charts, with room for the labels.
    domain = [0, 1.3 * max((row["end"] for row in rows), default=0)]
    x = {"type": "quantitative", "title": metric, "scale": {"domain": domain, "nice": False}}
    x["axis"] = {"format": f"{form[:-1]}~{form[-1]}", "tickCount": 5}
    y = {"field": "arm", "type": "nominal", "title": None, "sort": list(marks)}
    colour = charts.by_variant(marks, "arm")["color"] | {"legend": None}
    tooltip = [
        {"field": "arm", "title": "Arm"},
        {"field": "value", "title": metric, "format": form},
    ]
    layers = [
        {
            "mark": {"type": "bar", "height": 18},
            "encoding": {"x": x | {"field": "value"}, "color": colour, "tooltip": tooltip},
        },
        {
            "mark": {"type": "rule", "color": "currentColor", "strokeWidth": 1.5, "clip": True},
            "encoding": {"x": x | {"field": "value_low"}, "x2": {"field": "value_high"}},
        },
        {
            "mark": {"type": "text", "align": "left", "dx": 8, "color": charts.NEUTRAL},
            "encoding": {"x": x | {"field": "end"}, "text": {"field": "covers"}},
        },
    ]
    charts.draw(
        [row for row in rows if row["segment"] == segment],
        {"encoding": {"y": y}, "layer": layers},
        alt=f"{metric} of each arm on {segment} items, with its interval and its coverage",
        height=70 + 32 * len(marks),
    )
