"""The System page."""

import streamlit as st
from markupsafe import Markup

from steerline.v1.jobs_pb2 import JOB_STATE_SUCCEEDED, Job, ListJobsResponse
from steerline.v1.roles_pb2 import ROLE_CALLER
from steerline_dashboard import gateway, session
from steerline_dashboard.system import workers
from steerline_dashboard.ui import jobs, links, text
from steerline_dashboard.ui.failures import shown_in_place
from steerline_dashboard.ui.tables import Pager, bar, table

_UNSERVED = text.badge("no worker", "error")


def show() -> None:
    address = gateway.site().shared_address
    where = f"Gateway {address}" if address else "A gateway on a private socket"
    text.heading("System", where, f"refreshed every {jobs.REFRESH_SECONDS} seconds")
    _live()


@st.fragment(run_every=jobs.REFRESH_SECONDS)
def _live() -> None:
    st.subheader("Models", anchor=False)
    with shown_in_place():
        _models()
    if session.identity().role != ROLE_CALLER:
        st.subheader("Workers", anchor=False)
        with shown_in_place():
            workers.show(session.client().list_workers())
        st.subheader("Jobs", anchor=False)
        with shown_in_place():
            _jobs()


def _models() -> None:
    rows = []
    for model in session.client().list_models():
        load = model.load
        kind = [model.architecture, "encoder-decoder" * model.encoder_decoder, "chat" * model.chat]
        cache = f"{load.reserved_cache_tokens:,} of {model.cache_tokens:,} tokens"
        rows.append(
            [
                text.joined(text.literal(model.name), "" if model.HasField("load") else _UNSERVED),
                ", ".join(filter(None, kind)),
                f"{model.precision} on {model.device}",
                f"{model.context_tokens:,}",
                load.running_requests,
                load.waiting_requests,
                text.joined(bar(load.reserved_cache_tokens, model.cache_tokens), text.muted(cache)),
            ]
        )
    if not rows:
        text.empty("No model is served", "Start a worker that has one.")
        return
    numeric = ["Context", "Running", "Waiting"]
    table(["Model", "Kind", "Runs in", *numeric, "Cache"], rows, numeric=numeric, name="Models")


def _jobs() -> None:
    pager = Pager()
    found = pager.fetch("ListJobs", ListJobsResponse).jobs
    if not found:
        start = links.button("Start a run", "runs", new=1)
        text.empty("No jobs yet", "Long work, such as a run, shows its progress here.", start)
        return
    rows = [
        [
            job.name,
            _subject(job),
            jobs.state_badge(job),
            text.joined(jobs.progress(job), text.literal(job.error)),
            text.ago(job.create_time),
            text.ago(job.update_time),
        ]
        for job in found
    ]
    table(["Job", "Works on", "State", "Progress", "Started", "Updated"], rows, name="Jobs")
    pager.buttons()
    if unfinished := {job.name: job for job in found if job.state != JOB_STATE_SUCCEEDED}:
        with st.container(horizontal=True, vertical_alignment="bottom"):
            labels = {name: f"{name}: {job.kind} {job.subject}" for name, job in unfinished.items()}
            name = st.selectbox("Unfinished job", labels, format_func=labels.__getitem__, width=320)
            jobs.control(unfinished[name])


def _subject(job: Job) -> Markup:
    name = links.link(job.subject, "runs", run=job.subject) if job.kind == "run" else job.subject
    return text.joined(text.muted(job.kind), name)
