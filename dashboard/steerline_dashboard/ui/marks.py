"""A variant's colour and shape, the same on every page."""

import zlib
from typing import NamedTuple

import streamlit as st
from grpc import StatusCode
from markupsafe import Markup

from steerline import SteerlineError
from steerline.v1.variants_pb2 import Variant
from steerline_dashboard import session

# Each has a contrast of 3:1 on both themes. That leaves too little lightness to tell them apart
# without colour vision, so a shape goes with them: 8 colours and 7 shapes make 56 pairs.
COLOURS = ("#767b85", "#2b7bd6", "#d55e00", "#009e73", "#c96a9f", "#ad8300", "#8361d6", "#1a9bb8")
SHAPES = ("cross", "circle", "square", "triangle-up", "diamond", "triangle-down", "triangle-right")


class Mark(NamedTuple):
    colour: str
    shape: str
    """As Vega names it."""


def mark_of(variant: Variant | str) -> Mark:
    """By the order of creation, so that variants that were made together differ."""
    number = number_of(variant) if isinstance(variant, str) else variant.number
    return Mark(COLOURS[number % len(COLOURS)], SHAPES[number % len(SHAPES)])


def chip(variant: Variant | str, label: str = "") -> Markup:
    """The variant's mark and its name, or `label` in the name's place."""
    colour, shape = mark_of(variant)
    name = variant if isinstance(variant, str) else variant.name
    html = Markup('<span class="sl-chip"><i style="color:{}" data-shape="{}"></i>{}</span>')
    return html.format(colour, shape, label or name)


@st.cache_data(ttl=60, show_spinner=False)
def number_of(name: str) -> int:
    try:
        return session.client().evaluator.get_variant(name).number
    except SteerlineError as error:
        if error.code not in (StatusCode.NOT_FOUND, StatusCode.INVALID_ARGUMENT):
            raise
    # Imported ratings may name variants that were never stored.
    return zlib.crc32(name.encode())
