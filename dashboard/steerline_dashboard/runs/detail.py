"""One run: its progress, and a tab for each way to read it."""

import streamlit as st

from steerline.evaluator import is_unfinished
from steerline.v1.jobs_pb2 import JOB_STATE_SUCCEEDED
from steerline.v1.runs_pb2 import Run
from steerline_dashboard import session
from steerline_dashboard.runs import outputs, scores, setup, trade_offs
from steerline_dashboard.ui import jobs, links, text
from steerline_dashboard.ui.tables import Pager

_TABS = {
    "Results": scores.show,
    "Trade-offs": trade_offs.show,
    "Outputs": outputs.show,
    "Setup": setup.show,
}


def show(name: str) -> None:
    evaluator = session.client().evaluator
    run = evaluator.get_run(name)
    prompts = evaluator.get_prompt_set(run.prompt_set)
    with st.container(horizontal=True, vertical_alignment="center"):
        text.heading(
            run.name,
            f"{text.counted(prompts.prompt_count, 'prompt')} of {prompts.name}",
            text.counted(len(run.variants), "variant"),
            f"{run.samples} samples a prompt" * (run.samples > 1),
            text.joined(jobs.state_badge(run.job), text.ago(run.job.update_time)),
            above=links.link("← Runs", "runs"),
        )
        if run.job.state == JOB_STATE_SUCCEEDED:
            st.html(
                links.link("Add variants or metrics", "runs", new=1, base=name), width="content"
            )
            st.html(links.button("Order ratings", "studies", new=1, run=name), width="content")
        jobs.control(run.job)
    # In a place of its own, so that the tabs keep theirs when the job ends.
    with st.container():
        _show_job(run)
    tabs = st.tabs(list(_TABS), key="tab", bind="query-params", on_change=Pager().restart)
    for tab, show_tab in zip(tabs, _TABS.values(), strict=True):
        if tab.open:
            with tab:
                show_tab(run)


def _show_job(run: Run) -> None:
    if is_unfinished(run.job):
        jobs.follow(run.job, lambda job: text.write(jobs.progress(job)))
    elif run.job.state != JOB_STATE_SUCCEEDED:
        jobs.show_stop(run.job)
    elif failed := jobs.failed_count(run.job):
        see = links.link("See why", "runs", run=run.name, tab="Outputs", failed="true")
        words = f"{text.counted(failed, 'output')} failed, and no score has them."
        text.notice(text.joined(words, see), "warning")
