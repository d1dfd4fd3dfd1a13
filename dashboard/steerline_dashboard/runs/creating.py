"""The form for a new run."""

from uuid import uuid4

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from steerline.v1.prompts_pb2 import PromptSet
from steerline.v1.runs_pb2 import Run
from steerline_dashboard import session
from steerline_dashboard.runs import metric_form, prompt_form, variant_form
from steerline_dashboard.ui import links, text
from steerline_dashboard.ui.failures import shown_in_place

_REQUEST = "_run_request"


def show() -> None:
    evaluator = session.client().evaluator
    base = evaluator.get_run(name) if (name := st.query_params.get("base")) else None
    text.write(links.link("← Runs", "runs"))
    builds_on = f"It builds on {name}, whose outputs are not written again"
    text.heading("New run", builds_on if base else "Every variant answers the same prompts")
    with _section("Prompts"):
        prompts = evaluator.get_prompt_set(base.prompt_set) if base else prompt_form.choose()
        if prompts:
            prompt_form.describe(prompts)
    with _section("Variants"):
        variants = variant_form.choose(prompts, base)
    with _section("Metrics"):
        metrics = metric_form.choose(base)
    with _section("Start"):
        _start(prompts, base, variants, metrics)


def forget() -> None:
    """Makes the next form a new request."""
    st.session_state.pop(_REQUEST, None)


def _section(title: str) -> DeltaGenerator:
    """Streamlit knows an element by its place, so one that moves would lose the focus."""
    section = st.container(width=860)
    section.subheader(title, anchor=False)
    return section


def _start(
    prompts: PromptSet | None, base: Run | None, variants: list[str], metrics: list[str]
) -> None:
    with st.container(horizontal=True):
        name = st.text_input("Run name", max_chars=64, placeholder="picked for you")
        first = variants.index(base.baseline) if base else 0
        baseline = st.selectbox(
            "Baseline", variants, first, help="The others are compared with it."
        )
        samples = seed = None
        if not base:
            samples = st.number_input("Samples a prompt", 1, 64, None, placeholder="1")
            seed = st.number_input("Seed", 0, value=None, placeholder="0")
    # The same for a second click, which then starts no second run.
    request_id = st.session_state.setdefault(_REQUEST, uuid4().hex)
    if st.button("Start the run", type="primary", disabled=not (prompts and variants)):
        with shown_in_place():
            run = session.client().evaluator.create_run(
                prompts.name if prompts and not base else None,
                variants,
                metrics,
                name=name.strip() or None,
                base_run=base.name if base else None,
                baseline=baseline,
                samples=samples,
                seed=seed,
                request_id=request_id,
            )
            links.go(run=run.name)
