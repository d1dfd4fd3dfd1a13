"""The Playground page."""

import secrets
from dataclasses import replace

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from steerline.v1.generation_pb2 import ModelInfo
from steerline.v1.roles_pb2 import ROLE_CALLER
from steerline_dashboard import gateway, session
from steerline_dashboard.playground import columns, reference, similarity, streams
from steerline_dashboard.playground.columns import Column
from steerline_dashboard.playground.setting import Setting
from steerline_dashboard.ui import links, text
from steerline_dashboard.ui.failures import shown_in_place
from steerline_dashboard.ui.marks import chip
from steerline_dashboard.ui.methods import Methods


def show() -> None:
    text.heading("Playground", "One prompt, several methods, the same seed")
    if not (models := {model.name: model for model in session.client().list_models()}):
        text.empty("No model is served", "Start a worker that has one, then reload this page.")
        return
    methods = Methods.fetch()
    shown = columns.load(methods)
    shared, generates = _shared_setting(models, shown)
    seed = secrets.randbelow(100_000) if shared.seed is None else shared.seed
    outputs = []
    for index, (place, column) in enumerate(zip(st.columns(len(shown)), shown, strict=True)):
        with place, st.container(border=True, height="stretch", key=f"column-{index}"):
            output = _draw_column(column, methods, shared, shown, seed if generates else None)
        if column.stream and not column.problem:
            is_stale = column.stream.setting != _setting_of(column, shared)
            outputs.append((output, column.stream, is_stale))
    columns.publish(shown)
    reference.show(methods)
    streams.follow(outputs)
    if session.identity().role != ROLE_CALLER:
        similarity.show(shared.model)


def _shared_setting(models: dict[str, ModelInfo], shown: list[Column]) -> tuple[Setting, bool]:
    """What all columns share, and whether Generate was pressed."""
    prompt = st.text_area(
        "Prompt", "The issue focused on", height=80, key="prompt", bind="query-params"
    )
    with st.container(horizontal=True, vertical_alignment="bottom"):
        model = st.selectbox("Model", models, key="model", bind="query-params", width=300)
        most = st.number_input(
            "Max tokens", 1, value=40, key="max_tokens", bind="query-params", width=130
        )
        seed = st.number_input(
            "Seed", 0, value=None, placeholder="random", key="seed", bind="query-params", width=150
        )
        chat = models[model].chat and st.toggle("As chat", key="chat", bind="query-params")
        generates = st.button("Generate", type="primary", shortcut="Ctrl+Enter")
        st.button("Stop", on_click=_stop, args=(shown,))
        st.space("stretch")
        st.button(
            "Add a column",
            icon=":material/add:",
            disabled=len(shown) >= len(columns.LETTERS),
            on_click=_add,
            args=(shown,),
        )
    return Setting(prompt, model, most, chat, seed=seed), generates


def _draw_column(
    column: Column, methods: Methods, shared: Setting, shown: list[Column], seed: int | None
) -> DeltaGenerator:
    """With a seed, it starts writing. Returns the place for the text."""
    column.edit(methods)
    with st.container(horizontal=True, gap="xsmall"):
        with st.popover("Parameters", key=f"{column.key}_tune"):
            column.tune(methods)
        if seed is not None and not column.problem:
            _stop([column])
            setting = replace(shared, methods=tuple(column.specs), seed=seed)
            column.stream = streams.Stream(session.client(), setting)
        with st.popover("Keep", key=f"{column.key}_keep", disabled=bool(column.problem)):
            _keep(column, _setting_of(column, shared))
        st.space("stretch")
        st.button(
            "Remove",
            key=f"{column.key}_remove",
            type="tertiary",
            disabled=len(shown) == 1,
            on_click=_remove,
            args=(shown, column),
        )
    text.write(text.specs(column.specs or ["sample"]))
    output = st.empty()
    if column.problem:
        output.html(text.notice_html(column.problem, "error"))
    elif not column.stream:
        output.html(text.muted("Press Generate, and the text appears here."))
    elif session.identity().role != ROLE_CALLER:
        key = f"{column.key}_map"
        st.button(
            "Similarity",
            key=key,
            icon=":material/grid_on:",
            type="tertiary",
            on_click=_map,
            args=(column.stream,),
        )
    return output


def _setting_of(column: Column, shared: Setting) -> Setting:
    """If no seed is asked for, it has the one that wrote the column's text."""
    seed = column.stream.setting.seed if column.stream and shared.seed is None else shared.seed
    return replace(shared, methods=tuple(column.specs), seed=seed)


def _keep(column: Column, setting: Setting) -> None:
    address = gateway.site().shared_address
    variant, command, python = st.tabs(["Variant", "Command", "Python"], width=460)
    command.code(setting.as_command(address), "bash")
    python.code(setting.as_python(address))
    with variant, st.form(f"{column.key}_save", border=False):
        st.caption("A variant keeps the model, the methods and the length, for runs and tests.")
        name = st.text_input("Variant name", max_chars=64)
        if st.form_submit_button("Save variant", type="primary"):
            with shown_in_place():
                saved = session.client().evaluator.create_variant(
                    name.strip(),
                    methods=setting.methods,
                    model=setting.model,
                    max_tokens=setting.max_tokens,
                    chat=setting.chat,
                )
                compare = links.link("Compare it in a run", "runs", new=1, variants=saved.name)
                text.notice(text.joined("Saved as", chip(saved), "·", compare), "good")


def _add(shown: list[Column]) -> None:
    if len(shown) < len(columns.LETTERS):
        shown.append(Column(list(shown[-1].specs)))


def _remove(shown: list[Column], column: Column) -> None:
    if column in shown and len(shown) > 1:
        _stop([column])
        shown.remove(column)


def _stop(shown: list[Column]) -> None:
    for column in shown:
        if column.stream:
            column.stream.cancel()


def _map(stream: streams.Stream) -> None:
    st.session_state[similarity.KEY] = stream.setting.prompt + stream.text
