"""A job's state and progress."""

from collections.abc import Callable

import streamlit as st
from markupsafe import Markup

from steerline.evaluator import is_unfinished
from steerline.records import job_record
from steerline.v1 import jobs_pb2
from steerline.v1.jobs_pb2 import Job
from steerline_dashboard import session
from steerline_dashboard.ui import text
from steerline_dashboard.ui.tables import bar

REFRESH_SECONDS = 2
_FOLLOW_SECONDS = 1

_TONES: dict[str, text.Tone] = {"running": "info", "succeeded": "good", "failed": "error"}


def state_badge(job: Job) -> Markup:
    state = job_record(job)["state"]
    return text.badge(state, _TONES.get(state, "plain"))


def failed_count(job: Job) -> int:
    # A later step counts an item that failed again.
    return max((step.failed_count for step in job.steps), default=0)


def progress(job: Job) -> Markup:
    """The step that it is at, and how many items have failed."""
    failed = failed_count(job)
    parts: list[str] = []
    if step := next((s for s in job.steps if s.done_count < s.total_count), None):
        words = f"{step.name} {step.done_count:,} of {step.total_count:,}"
        parts += [bar(step.done_count, step.total_count), text.muted(words)]
    return text.joined(*parts, text.badge(f"{failed:,} failed", "warning") if failed else "")


def follow(job: Job, draw: Callable[[Job], object]) -> None:
    """Redraws only this part, so that the reader keeps their place until the state changes."""

    @st.fragment(run_every=_FOLLOW_SECONDS if is_unfinished(job) else None)
    def part() -> None:
        if (latest := session.client().evaluator.get_job(job.name)).state != job.state:
            st.rerun()
        draw(latest)

    part()


def show_stop(job: Job) -> None:
    """Says why it stopped short, if it did."""
    if job.state in (jobs_pb2.JOB_STATE_FAILED, jobs_pb2.JOB_STATE_CANCELLED):
        why = f"It failed: {job.error}" if job.error else "It was cancelled"
        advice = "What it did is kept, and Resume goes on from there."
        text.notice(f"{text.sentence(why)} {advice}", "error" if job.error else "warning")


def control(job: Job) -> None:
    """The button that cancels or resumes it, if one of them applies."""
    evaluator = session.client().evaluator
    if is_unfinished(job):
        if st.button("Cancel", key=f"_cancel_{job.name}", help="What is done so far is kept."):
            evaluator.cancel_job(job.name)
            st.rerun()
    elif job.state != jobs_pb2.JOB_STATE_SUCCEEDED and st.button("Resume", key=f"_go_{job.name}"):
        evaluator.resume_job(job.name)
        st.rerun()
