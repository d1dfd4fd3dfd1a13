"""The columns that stand side by side. The URL has each one's methods, under `a` to `d`."""

from dataclasses import dataclass, field
from uuid import uuid4

import streamlit as st

from steerline import SteerlineError
from steerline.parameters import kind_in_words
from steerline.specs import format_spec, method_name, parse_spec
from steerline.v1.generation_pb2 import MethodInfo
from steerline_dashboard.playground import parameters
from steerline_dashboard.playground.streams import Stream
from steerline_dashboard.ui import text
from steerline_dashboard.ui.failures import shown_in_place
from steerline_dashboard.ui.methods import Methods

LETTERS = "abcd"

_FIRST_SIGHT = [["greedy"], ["sample:top_p=0.9"], ["contrastive"]]
_STATE = "_columns"


def _new_key() -> str:
    return f"_{uuid4().hex}"


@dataclass
class Column:
    specs: list[str]
    """The latest that were sound."""
    key: str = field(default_factory=_new_key)
    stream: Stream | None = None
    problem: str = ""

    def __post_init__(self) -> None:
        # A method that repeats has several forms. By each form's key, its latest sound spec.
        self._forms = {_new_key(): spec for spec in self.specs}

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
        typed = {}
        for name in st.session_state[self.key]:
            method = methods.by_name[name]
            forms = {key: spec for key, spec in self._forms.items() if method_name(spec) == name}
            for key, spec in (forms or {_new_key(): name}).items():
                self._forms[key] = spec
                with st.container(
                    horizontal=True, vertical_alignment="bottom", width=parameters.WIDTH, key=key
                ):
                    about = text.muted(f"{kind_in_words(method)} · {method.traits.summary}")
                    st.html(text.joined(text.specs([name]), about), width=parameters.WIDTH)
                    initial = parse_spec(spec, methods.catalogue)
                    typed[key] = parameters.form(method, initial, key, methods)
                    self._repeat_buttons(method, key, is_alone=len(forms) < 2)
        if not typed:
            st.caption("Choose a method first.")
        try:
            self._forms = {
                key: format_spec(parse_spec(spec, methods.catalogue)) for key, spec in typed.items()
            }
            self.specs, self.problem = list(self._forms.values()), ""
        except SteerlineError as error:
            self.problem = error.message

    def _repeat_buttons(self, method: MethodInfo, key: str, *, is_alone: bool) -> None:
        name = method.traits.name
        with st.container(horizontal=True, width=parameters.WIDTH):
            if method.traits.repeats:
                st.button(
                    f"Add another {text.label(name)}",
                    key=f"{key}+",
                    type="tertiary",
                    icon=":material/add:",
                    on_click=lambda: self._forms.update({_new_key(): name}),
                )
            if not is_alone:
                st.button(
                    "Remove this one",
                    key=f"{key}-",
                    type="tertiary",
                    on_click=self._drop,
                    args=(key,),
                )

    def _drop(self, key: str) -> None:
        self._forms.pop(key, None)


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
