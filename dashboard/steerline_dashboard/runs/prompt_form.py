"""Choosing a run's prompts: a stored set, or a file."""

import re
from dataclasses import replace
from itertools import islice

import streamlit as st

from steerline.v1.prompts_pb2 import ListPromptsRequest, ListPromptsResponse, PromptSet
from steerline_dashboard import session
from steerline_dashboard.ui import files, text
from steerline_dashboard.ui.failures import shown_in_place
from steerline_dashboard.ui.tables import MOST_CHOICES

_KEY = "prompts"
_PREVIEWED, _PREVIEWED_CHARACTERS = 3, 120


def choose() -> PromptSet | None:
    evaluator = session.client().evaluator
    if stored := st.session_state.pop("_stored_prompts", None):
        st.session_state[_KEY] = stored
    names = [each.name for each in islice(evaluator.list_prompt_sets(), MOST_CHOICES)]
    name = st.selectbox(
        "Prompt set",
        names,
        index=None,
        accept_new_options=len(names) == MOST_CHOICES,
        placeholder="Choose one, or upload a file" if names else "None yet: upload a file",
        key=_KEY,
        bind="query-params",
    )
    if not name:
        _upload()
        return None
    with shown_in_place():
        return evaluator.get_prompt_set(name)
    return None


def describe(prompts: PromptSet) -> None:
    request = ListPromptsRequest(prompt_set=prompts.name, page_size=_PREVIEWED)
    first = session.client().call("ListPrompts", request, ListPromptsResponse).prompts
    fields = f", with {', '.join(prompts.fields)}" * bool(prompts.fields)
    starts = (text.shortened(each.text, _PREVIEWED_CHARACTERS) for each in first)
    text.footnotes(
        f"{prompts.name} has {text.counted(prompts.prompt_count, 'prompt')}{fields}. It begins:",
        *(text.joined("›", text.literal(start)) for start in starts),
    )


def _upload() -> None:
    table = files.upload(
        "A table with a prompt column",
        "It may also have id, references, source, required_words and target_label. "
        "Any other column, such as a category, becomes a slice of the outputs.",
    )
    if not table:
        return
    with st.container(horizontal=True, vertical_alignment="bottom"):
        stem = re.sub(r"[^\w-]+", "-", table.stem).strip("-_")
        name = st.text_input("Name of the set", stem[:64], max_chars=64)
        column = st.text_input("Prompt column", placeholder="prompt")
        stores = st.button("Store the prompts", type="primary")
    if stores:
        with shown_in_place(), files.reading("give its name in the field Prompt column"):
            table = replace(table, names={"prompt": column} if column else {})
            stored = session.client().evaluator.create_prompt_set(name.strip(), table)
            st.session_state["_stored_prompts"] = stored.name
            st.rerun()
