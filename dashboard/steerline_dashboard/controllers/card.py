"""A controller's card, beside its training curves."""

import math
from collections import defaultdict

import streamlit as st

from steerline.controller_records import controller_in_words
from steerline.v1.controllers_pb2 import Controller, ControllerCard
from steerline_dashboard.ui import charts, text
from steerline_dashboard.ui.marks import COLOURS
from steerline_dashboard.ui.tables import table

_FACTS = {
    "kind": "Kind",
    "tune": "Tunes",
    "base": "Base",
    "labels": "Labels",
    "validation": "Held out",
    "data": "Data",
    "terms": "Terms",
    "settings": "Settings",
    "command": "Command",
}
_OF_ITS_FILE = {"size": "Size", "digest": "SHA-256"}
_MOST_CURVES = 8
# More marks than this on a line would run together.
_MOST_POINTS = 20


def show(controller: Controller) -> None:
    """One that is still in training has only a card."""
    words = controller_in_words(controller)
    shown = _FACTS | (_OF_ITS_FILE if controller.digest else {})
    rows = [[title, text.literal(words[key])] for key, title in shown.items() if words[key]]
    facts, curves = st.columns([2, 3], gap="large")
    with facts:
        table(["Card", ""], rows, name="Card", css_class="sl-facts")
    with curves:
        _show_curves(controller.card)


def _show_curves(card: ControllerCard) -> None:
    curves: defaultdict[str, dict[int, float]] = defaultdict(dict)
    for point in card.curve:
        held_out = {f"Held-out {name}": value for name, value in sorted(point.validation.items())}
        for title, value in ({"Training loss": point.loss} | held_out).items():
            if math.isfinite(value):
                curves[title.replace("_", " ")][point.step] = value
    if not curves:
        text.empty("No curves", "A training has them after its first steps.")
    for at, (title, values) in enumerate(list(curves.items())[:_MOST_CURVES]):
        if at % 2 == 0:
            places = st.columns(2, gap="medium")
        with places[at % 2]:
            _draw(title, values, card.training.steps)


def _draw(title: str, values: dict[int, float], steps: int) -> None:
    step = {"field": "step", "type": "quantitative", "title": "Step"}
    value = {"field": "value", "type": "quantitative", "title": None}
    points = {"color": COLOURS[1], "size": 40 if len(values) <= _MOST_POINTS else 6}
    spec = {
        "mark": {"type": "line", "color": COLOURS[1], "point": points},
        "encoding": {
            "x": step | {"scale": {"domain": [0, steps]}, "axis": {"tickMinStep": 1}},
            "y": value | {"scale": {"zero": False}, "axis": {"format": ",.4~r"}},
            "tooltip": [step, value | {"title": "Value", "format": ".4~r"}],
        },
    }
    text.write(text.strong(title))
    rows = [{"step": at, "value": each} for at, each in values.items()]
    charts.draw(rows, spec, alt=f"{title} at each step", height=210)
