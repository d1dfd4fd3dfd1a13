"""The columns that stand side by side. The URL has each one's methods, under `a` to `d`."""

from dataclasses import dataclass, field
from uuid import uuid4

import streamlit as st

from steerline import SteerlineError
from steerline.parameters import kind_in_words
from steerline.specs import format_spec, method_name, parse_spec
from steerline_dashboard.playground import parameters
from steerline_dashboard.playground.streams import Stream
from steerline_dashboard.ui import text
from steerline_dashboard.ui.failures import shown_in_place
from steerline_dashboard.ui.methods import Methods

LETTERS = "abcd"

_FIRST_SIGHT = [["greedy"], ["sample:top_p=0.9"], ["contrastive"]]
_STATE = "_columns"


@dataclass
class Column:
    specs: list[str]
    """The latest that were sound."""
    key: str = field(default_factory=lambda: f"_{uuid4().hex}")
    stream: Stream | None = None
    problem: str = ""

    def edit(self, methods: Methods) -> None:
        """Draws the choice of methods."""
        st.multiselect(
            "Methods",
            methods.by_name,
            list(dict.fromkeys(map(method_name, self.specs))),
            key=self.key,
            select_all=False,
            placeholder="sample",
            help="At most one search, and any controls.",
        )

    def tune(self, methods: Methods) -> None:
        """Draws the chosen methods' parameters, and takes the specs from them."""
        known = {method_name(spec): spec for spec in self.specs}
        typed = []
        for name in st.session_state[self.key]:
            method = methods.by_name[name]
            about = text.muted(f"{kind_in_words(method)} · {method.traits.summary}")
            initial = parse_spec(known.get(name, name), methods.catalogue)
            with st.container(horizontal=True, vertical_alignment="bottom", width=parameters.WIDTH):
                st.html(text.joined(text.specs([name]), about), width=parameters.WIDTH)
                typed.append(parameters.form(method, initial, f"{self.key}_{name}"))
        if not typed:
            st.caption("Choose a method first.")
        try:
            self.specs = [format_spec(parse_spec(spec, methods.catalogue)) for spec in typed]
            self.problem = ""
        except SteerlineError as error:
            self.problem = error.message


def load(methods: Methods) -> list[Column]:
    """This session's columns, or new ones if the URL has others."""
    asked = [st.query_params.get_all(letter) for letter in LETTERS if letter in st.query_params]
    asked = [list(filter(None, specs)) for specs in asked]
    columns: list[Column] | None = st.session_state.get(_STATE)
    if not columns or (asked and asked != st.session_state.get("_published")):
        columns = [Column(_sound(specs, methods)) for specs in asked or _FIRST_SIGHT]
        st.session_state[_STATE] = columns
    return columns


def publish(columns: list[Column]) -> None:
    st.session_state["_published"] = [column.specs for column in columns]
    for index, letter in enumerate(LETTERS):
        if index >= len(columns):
            st.query_params.pop(letter, None)
        elif st.query_params.get_all(letter) != (specs := columns[index].specs or [""]):
            st.query_params[letter] = specs


def _sound(specs: list[str], methods: Methods) -> list[str]:
    sound = []
    for spec in specs:
        with shown_in_place():
            parse_spec(spec, methods.catalogue)
            sound.append(spec)
    return sound
