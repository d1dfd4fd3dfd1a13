"""Charts are Vega-Lite specifications. Altair would add half a second to a page, to check them."""

from collections.abc import Mapping, Sequence
from typing import Any

import streamlit as st

from steerline.v1.variants_pb2 import Variant
from steerline_dashboard.ui.marks import mark_of

Spec = dict[str, Any]

NEUTRAL = "#808495"
"""For rules and guides, on either theme."""


def by_variant(variants: Mapping[str, Variant | str], field: str = "variant") -> Spec:
    """The `color` and `shape` encodings, with one legend. The keys are the values of `field`."""
    colours, shapes = zip(*map(mark_of, variants.values()), strict=True)
    legend = {"title": None, "orient": "top", "symbolOpacity": 1, "labelLimit": 240, "columns": 6}
    return {
        channel: {
            "field": field,
            "type": "nominal",
            "scale": {"domain": list(variants), "range": list(values)},
            "legend": legend,
        }
        for channel, values in (("color", colours), ("shape", shapes))
    }


def draw(rows: Sequence[Mapping[str, Any]], spec: Spec, *, alt: str, height: int = 340) -> None:
    """`alt` says what it shows, for screen readers."""
    st.vega_lite_chart(list(rows), spec, height=height, width="stretch", alt=alt)
