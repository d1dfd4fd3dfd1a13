"""A job's state and progress."""

import streamlit as st
from markupsafe import Markup

from steerline.records import job_record
from steerline.v1 import jobs_pb2
from steerline.v1.jobs_pb2 import Job
from steerline_dashboard import session
from steerline_dashboard.ui import text
from steerline_dashboard.ui.tables import bar

REFRESH_SECONDS = 2

_TONES: dict[str, text.Tone] = {"running": "info", "succeeded": "good", "failed": "error"}


def is_active(job: Job) -> bool:
    return job.state in (jobs_pb2.JOB_STATE_WAITING, jobs_pb2.JOB_STATE_RUNNING)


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


def control(job: Job) -> None:
    """The button that cancels or resumes it, if one of them applies."""
    evaluator = session.client().evaluator
    if is_active(job):
        if st.button("Cancel", key=f"_cancel_{job.name}", help="What is done so far is kept."):
            evaluator.cancel_job(job.name)
            st.rerun()
    elif job.state != jobs_pb2.JOB_STATE_SUCCEEDED and st.button("Resume", key=f"_go_{job.name}"):
        evaluator.resume_job(job.name)
        st.rerun()
