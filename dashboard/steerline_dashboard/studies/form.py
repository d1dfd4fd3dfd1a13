"""The form that makes a study from a run."""

from math import comb
from typing import Any

import streamlit as st

from steerline import Table
from steerline.errors import invalid
from steerline.rating import is_side_by_side
from steerline.rating_columns import read_rubric
from steerline.v1.jobs_pb2 import JOB_STATE_SUCCEEDED
from steerline.v1.rubrics_pb2 import Criterion
from steerline.v1.runs_pb2 import ListRunsRequest, ListRunsResponse, Run
from steerline.v1.studies_pb2 import StudyDesign
from steerline_dashboard import session
from steerline_dashboard.studies.design import show_rubric
from steerline_dashboard.ui import files, links, text
from steerline_dashboard.ui.failures import shown_in_place

_DEFAULTS = StudyDesign()
_USUAL_SAMPLE = 100


def show() -> None:
    text.heading("New study", above=links.link("← Studies", "studies"))
    if not (runs := _finished_runs()):
        start = links.button("Start a run", "runs", new=1)
        text.empty("No finished run yet", "A study rates the outputs of a finished run.", start)
        return
    fields, preview = st.columns([3, 2], gap="large")
    with fields:
        first, second = st.columns(2)
        name = first.text_input("Name", max_chars=64, help="Raters see it, so name no variant.")
        run = runs[second.selectbox("Run", runs, key="run", bind="query-params")]
        criteria = _criteria()
        design = _sample(run)
        design["instructions"] = st.text_area(
            "Instructions for raters", placeholder="Such as the topic or tone that is wanted"
        )
        with st.expander("More options"):
            own = _own_criteria()
            criteria += own or []
            checks = _checks(design)
            design |= _more_options(criteria)
        _workload(design, criteria)
        if st.button("Create study", type="primary", disabled=own is None):
            _create(name.strip(), run, criteria, design, checks)
    with preview:
        st.subheader("What raters are asked", anchor=False)
        show_rubric(criteria)


def _finished_runs() -> dict[str, Run]:
    """The newest, after the one that the URL names."""
    client, named = session.client(), st.query_params.get("run")
    runs = [client.evaluator.get_run(named)] if named else []
    runs += client.call("ListRuns", ListRunsRequest(), ListRunsResponse).runs
    finished = {run.name: run for run in runs if run.job.state == JOB_STATE_SUCCEEDED}
    if named and named not in finished:
        text.notice(f"The run {named} has not finished, so it cannot be rated yet.", "warning")
    return dict(sorted(finished.items(), key=lambda each: -each[1].create_time.ToNanoseconds()))


def _criteria() -> list[Criterion]:
    built_in = {each.name: each for each in session.client().studies.list_criteria()}
    advice = "With a preference among them, raters see two texts side by side."
    names = st.multiselect("Criteria", built_in, default=["fluency", "relevance"], help=advice)
    return [built_in[name] for name in names]


def _own_criteria() -> list[Criterion] | None:
    """None if the file cannot be read."""
    columns = "A row for each point: `criterion`, `question`, `value`, `description`, any `kind`."
    if not (table := files.upload("Your own rubric", columns)):
        return []
    with shown_in_place(), files.reading():
        return read_rubric(table)
    return None


def _sample(run: Run) -> dict[str, Any]:
    names = [variant.name for variant in run.variants]
    prompts = session.client().evaluator.get_prompt_set(run.prompt_set).prompt_count
    variants = st.multiselect("Variants", names, default=names)
    first, second, third = st.columns(3)
    usual = variants.index(run.baseline) if run.baseline in variants else 0
    return {
        "variants": variants,
        "baseline": first.selectbox("Baseline", variants, usual),
        "sample_size": second.number_input(
            f"Prompts, of {prompts:,}", 1, prompts, min(prompts, _USUAL_SAMPLE)
        ),
        "raters_per_item": third.number_input(
            "Raters for each item", 1, 100, _DEFAULTS.raters_per_item
        ),
    }


def _checks(design: dict[str, Any]) -> Table | None:
    columns = "Items with known answers. A row for each: `text`, `criterion` and `score`."
    if table := files.upload("Check items", columns):
        every = st.number_input("One check in this many items", 2, 1000, _DEFAULTS.check_every)
        design["check_every"] = every
    return table


def _more_options(criteria: list[Criterion]) -> dict[str, Any]:
    first, second = st.columns(2)
    usual = round(_DEFAULTS.lease_seconds / 60)
    options = {
        "seed": first.number_input("Seed that draws the prompts", 0),
        "lease_seconds": 60 * second.number_input("Minutes an item is held", 1, 10_080, usual),
    }
    if is_side_by_side(criteria):
        risk = "It takes fewer items, but raters may notice the text that recurs."
        options["baseline_pairs_only"] = st.checkbox("Pair only with the baseline", help=risk)
    return options


def _workload(design: dict[str, Any], criteria: list[Criterion]) -> None:
    each = variants = len(design["variants"])
    if is_side_by_side(criteria):
        each = max(variants - 1, 0) if design["baseline_pairs_only"] else comb(variants, 2)
    items = each * design["sample_size"]
    ratings = text.counted(items * design["raters_per_item"], "rating")
    text.write(f"That makes {text.counted(items, 'item')}, and {ratings} in all.")


def _create(
    name: str,
    run: Run,
    criteria: list[Criterion],
    design: dict[str, Any],
    checks: Table | None,
) -> None:
    with shown_in_place(), files.reading(), st.spinner("Drawing the items…"):
        # With none, the gateway would take them all.
        if not design["variants"]:
            raise invalid("variants: choose one or more")
        table = checks or ()
        session.client().studies.create(name, run.name, criteria, checks=table, **design)
        links.go(study=name)
