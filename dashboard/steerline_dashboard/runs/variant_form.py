"""Choosing a run's variants, and making a sweep of them."""

import re
from itertools import islice

import streamlit as st

from steerline.errors import invalid
from steerline.v1.prompts_pb2 import PromptSet
from steerline.v1.runs_pb2 import Run
from steerline.v1.variants_pb2 import Variant
from steerline_dashboard import session
from steerline_dashboard.runs import sweeps
from steerline_dashboard.ui import links, text
from steerline_dashboard.ui.failures import shown_in_place
from steerline_dashboard.ui.marks import chip
from steerline_dashboard.ui.methods import Methods
from steerline_dashboard.ui.tables import MOST_CHOICES

_KEY = "variants"
_MOST_VALUES = 16


def choose(prompts: PromptSet | None, base: Run | None) -> list[str]:
    """With those of the base run."""
    stored = {v.name: v for v in islice(session.client().evaluator.list_variants(), MOST_CHOICES)}
    kept = [variant.name for variant in base.variants] if base else []
    references = ["references"] if prompts and "references" in prompts.fields else []
    offered = dict.fromkeys([*(name for name in stored if name != "references"), *references])
    if swept := st.session_state.pop("_swept", None):
        names = dict.fromkeys([*st.session_state.get(_KEY, []), *swept])
        st.session_state[_KEY] = [name for name in names if name not in kept]
    if base:
        text.write(text.joined(*map(chip, base.variants), by=" &nbsp; "))
    chosen = st.multiselect(
        "More variants" if base else "Variants to compare",
        [name for name in offered if name not in kept],
        accept_new_options=len(stored) == MOST_CHOICES,
        placeholder="Choose",
        select_all=False,
        key=_KEY,
        bind="query-params",
    )
    if writers := {name: v for name, v in stored.items() if v.method_specs}:
        with st.expander("Add a sweep over one parameter"), shown_in_place():
            _sweep(writers)
    else:
        text.footnotes(text.joined("Make variants in the", links.link("Playground", "playground")))
    return list(dict.fromkeys([*kept, *chosen]))


def _sweep(variants: dict[str, Variant]) -> None:
    catalogue = Methods.fetch().catalogue
    with st.container(horizontal=True, vertical_alignment="bottom"):
        name = st.selectbox("Start from", variants, index=None, placeholder="A variant")
        numbers = sweeps.numbers(variants[name], catalogue) if name else {}
        parameter = st.selectbox("Parameter", numbers, placeholder="None", disabled=not numbers)
        typed = st.text_input("Values", placeholder="0.2, 0.4, 0.8")
        adds = st.button("Add the sweep", disabled=not parameter)
    if not (adds and name and parameter):
        return
    values = list(dict.fromkeys(re.findall(r"[^\s,，]+", typed)))
    if not 1 <= len(values) <= _MOST_VALUES:
        raise invalid(f"values: must be 1 to {_MOST_VALUES} numbers; got {len(values)}")
    recipe, short = variants[name].generation, parameter.partition(".")[2]
    recipes = {
        f"{name}-{short}-{value}": sweeps.with_value(variants[name], parameter, value, catalogue)
        for value in values
    }
    for new_name, methods in recipes.items():
        session.client().evaluator.create_variant(
            new_name,
            methods=methods,
            model=recipe.model,
            max_tokens=recipe.max_tokens,
            min_tokens=recipe.min_tokens or None,
            chat=recipe.chat,
            system=recipe.system or None,
        )
    st.session_state["_swept"] = list(recipes)
    st.rerun()
