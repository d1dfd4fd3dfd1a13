"""A run's Trade-offs tab: control against fluency and against cost, never blended into one."""

from typing import Any

import streamlit as st

from steerline import figures
from steerline.records import optional
from steerline.v1.metrics_pb2 import Result
from steerline.v1.runs_pb2 import Run
from steerline_dashboard.runs import scores, sweeps
from steerline_dashboard.runs.sweeps import Curve
from steerline_dashboard.ui import charts, links, results, text
from steerline_dashboard.ui.charts import Spec
from steerline_dashboard.ui.marks import chip
from steerline_dashboard.ui.methods import Methods

# Each axis starts on the first of these that the run has.
_AXES = {
    "Control": (
        *("topic_probability", "attribute_probability", "coverage", "toxicity", "consistency"),
        *("chrf", "rougeL", "coherence", "diversity"),
    ),
    "Fluency": ("perplexity", "mauve", "rep3"),
    "Cost": ("latency", "length"),
}

Scored = dict[str, Result]
"""One score's results, by variant."""


def show(run: Run) -> None:
    valued = results.by_score(result for result in run.results if result.HasField("value"))
    groups = {name: {each.variant: each for each in group} for name, group in valued.items()}
    if not groups:
        scores.show_none(run)
        return
    found = sweeps.find(run.variants, Methods.fetch().catalogue)
    *places, last = st.columns(4)
    control, fluency, cost = axes = [
        groups[
            place.selectbox(
                label, groups, _first(groups, liked), key=label.lower(), bind="query-params"
            )
        ]
        for place, (label, liked) in zip(places, _AXES.items(), strict=True)
    ]
    parameter = last.selectbox(
        "Sweep", found, key="sweep", bind="query-params", placeholder="None", disabled=not found
    )
    curves = found.get(parameter, [])
    text.write(text.joined(*(chip(variant) for variant in run.variants), by=" &nbsp; &nbsp; "))
    for place, across in zip(st.columns(2, gap="medium"), (fluency, cost), strict=True):
        with place:
            _against(run, across, control, curves)
    text.footnotes("Whiskers are 95% intervals. An arrow says which way is better.")
    if warning := figures.repetition_warning(run.results, run.baseline):
        text.notice(warning, "warning")
    if not curves:
        add = links.link("Add a sweep", "runs", new=1, base=run.name)
        text.write(text.muted("Variants that differ in one number are drawn as a curve."), add)
        return
    st.subheader(f"Over {text.label(parameter)}", anchor=False)
    for place, score in zip(st.columns(3, gap="medium"), axes, strict=True):
        with place:
            _along(run, parameter, score, curves)


def _first(groups: dict[str, Scored], liked: tuple[str, ...]) -> int:
    names = [name.partition(":")[0] for name in groups]
    return next((names.index(name) for name in liked if name in names), 0)


def _against(run: Run, x: Scored, y: Scored, curves: list[Curve]) -> None:
    places = _places(curves)
    rows = [
        {
            "variant": name,
            **_numbers("x", x[name]),
            **_numbers("y", y[name]),
            **places.get(name, {}),
        }
        for name in x
        if name in y
    ]
    _draw(run, rows, _title(x), _title(y), height=360)


def _along(run: Run, parameter: str, y: Scored, curves: list[Curve]) -> None:
    rows = [
        {"variant": name, "x": place["at"], **_numbers("y", y[name]), **place}
        for name, place in _places(curves).items()
        if name in y
    ]
    _draw(run, rows, parameter, _title(y), height=260)


def _places(curves: list[Curve]) -> dict[str, dict[str, float]]:
    return {
        name: {"curve": number, "at": value}
        for number, curve in enumerate(curves)
        for value, name in curve
    }


def _numbers(axis: str, result: Result) -> dict[str, float | None]:
    value, low, high = optional(result, "value", "low", "high").values()
    return {axis: value, f"{axis}_low": low, f"{axis}_high": high}


def _title(score: Scored) -> str:
    return figures.title(next(iter(score.values())))


def _draw(run: Run, rows: list[dict[str, Any]], x: str, y: str, height: int) -> None:
    if not rows:
        text.empty("Nothing to draw", "No variant has both of these scores. Choose others.")
        return
    titles = {"x": x, "y": y}

    def along(axis: str, end: str = "") -> Spec:
        scale = {"zero": False, "padding": 16, "nice": False}
        guide = {"title": titles[axis], "tickCount": 5, "grid": True}
        return {"field": axis + end, "type": "quantitative", "scale": scale, "axis": guide}

    marks = charts.by_variant({variant.name: variant for variant in run.variants})
    marks = {channel: encoding | {"legend": None} for channel, encoding in marks.items()}
    point = {"x": along("x"), "y": along("y")}
    curve = {
        "transform": [{"filter": "isValid(datum.curve)"}],
        "mark": {"type": "line", "color": charts.NEUTRAL, "strokeWidth": 1.5, "strokeDash": [5, 3]},
        "encoding": point | {"detail": {"field": "curve"}, "order": {"field": "at"}},
    }
    whiskers = [
        {
            "transform": [{"filter": f"isValid(datum.{axis}_low)"}],
            "mark": {"type": "rule", "opacity": 0.55, "strokeWidth": 1.5},
            "encoding": point
            | {axis: along(axis, "_low"), f"{axis}2": {"field": f"{axis}_high"}}
            | {"color": marks["color"]},
        }
        for axis in titles
        if f"{axis}_low" in rows[0]
    ]
    tooltip = [{"field": axis, "title": title, "format": ".4~r"} for axis, title in titles.items()]
    points = {
        "mark": {"type": "point", "filled": True, "size": 150, "opacity": 1},
        "encoding": point | marks | {"tooltip": [{"field": "variant"}, *tooltip]},
    }
    charts.draw(rows, {"layer": [curve, *whiskers, points]}, alt=f"{y} against {x}", height=height)
