"""The Runs page: the list, a new run, or one run."""

import streamlit as st

from steerline.v1.runs_pb2 import ListRunsResponse, Run
from steerline_dashboard.runs import creating, detail
from steerline_dashboard.ui import jobs, links, text
from steerline_dashboard.ui.marks import chip
from steerline_dashboard.ui.tables import Pager, table

_MOST_CHIPS = 6


def show() -> None:
    if "new" in st.query_params:
        creating.show()
        return
    creating.forget()
    if name := st.query_params.get("run"):
        detail.show(name)
    else:
        with st.container(horizontal=True, vertical_alignment="center"):
            text.heading("Runs", "Variants on the same prompts, with metrics")
            st.html(links.button("New run", "runs", new=1), width="content")
        _list()


@st.fragment(run_every=jobs.REFRESH_SECONDS)
def _list() -> None:
    pager = Pager()
    if runs := pager.fetch("ListRuns", ListRunsResponse).runs:
        table(["Run", "State", "Prompts", "Variants", "Updated"], map(_row, runs), name="Runs")
    else:
        text.empty(
            "No runs yet",
            "Save two or more settings as variants in the Playground, then compare them on your "
            "own prompts in a new run.",
            links.link("Open the Playground", "playground"),
        )
    pager.buttons()


def _row(run: Run) -> list[str]:
    more = len(run.variants) - _MOST_CHIPS
    chips = [*map(chip, run.variants[:_MOST_CHIPS]), text.muted(f"and {more} more") * (more > 0)]
    return [
        links.link(run.name, "runs", run=run.name),
        text.joined(jobs.state_badge(run.job), jobs.progress(run.job)),
        run.prompt_set,
        text.joined(*chips, by=" &nbsp; "),
        text.ago(run.job.update_time),
    ]
