"""The Controllers page: the list, one controller, or one training."""

import json

import streamlit as st

from steerline.controller_records import controller_in_words, labels_in_brief
from steerline.evaluator import is_unfinished
from steerline.naming import full_name
from steerline.v1.controller_service_pb2 import ListControllersResponse
from steerline.v1.controllers_pb2 import Controller
from steerline.v1.jobs_pb2 import JOB_STATE_SUCCEEDED, Job, ListJobsResponse
from steerline_dashboard import session
from steerline_dashboard.controllers import card
from steerline_dashboard.ui import jobs, links, text
from steerline_dashboard.ui.tables import Pager, table

_BACK = links.link("← Controllers", "controllers")
_HOW_TO_TRAIN = text.specs(["steerline train prefix --data FILE --name NAME"])


def show() -> None:
    if name := st.query_params.get("controller"):
        _show_controller(session.client().controllers.get(name))
    elif job := st.query_params.get("training"):
        _show_training(job)
    else:
        text.heading("Controllers", "Trained weights that steer or classify text")
        _show_list()


@st.fragment(run_every=jobs.REFRESH_SECONDS)
def _show_list() -> None:
    pager = Pager()
    if found := pager.fetch("ListControllers", ListControllersResponse).controllers:
        columns = ["Controller", "Kind", "Base", "Labels", "Works with", "Made"]
        table(columns, map(_row, found), name="Controllers")
    else:
        text.empty("No controllers yet", "One shows here when its training ends.")
    pager.buttons()
    st.subheader("Trainings", anchor=False)
    pager = Pager("trainings")
    if trainings := pager.fetch("ListJobs", ListJobsResponse, kind="training").jobs:
        columns = ["Training", "State", "Started", "Updated"]
        table(columns, map(_training_row, trainings), name="Trainings")
    else:
        advice = "Train a controller on a table of labelled texts, and watch its curves here."
        text.empty("No trainings yet", advice, _HOW_TO_TRAIN)
    pager.buttons()


def _row(controller: Controller) -> list[str]:
    words = controller_in_words(controller)
    return [
        links.link(words["controller"], "controllers", controller=words["controller"]),
        words["kind"],
        text.literal(words["base"]),
        text.literal(labels_in_brief(controller)),
        text.specs(controller.methods),
        _made(controller),
    ]


def _training_row(job: Job) -> list[str]:
    return [
        text.joined(
            links.link(job.subject, "controllers", training=job.name), text.muted(f"job {job.name}")
        ),
        text.joined(jobs.state_badge(job), jobs.progress(job)),
        text.ago(job.create_time),
        text.ago(job.update_time),
    ]


def _made(controller: Controller) -> str:
    return text.ago(controller.create_time) if controller.version else "ships with Steerline"


def _show_controller(controller: Controller) -> None:
    name, base = full_name(controller), controller.card.base.name
    text.heading(
        name, text.joined("made" * bool(controller.version), _made(controller)), above=_BACK
    )
    model = base * any(each.name == base for each in session.client().list_models())
    tries = [
        links.link(
            method,
            "playground",
            model=model,
            a="sample:top_p=0.9",
            b=["sample:top_p=0.9", f"{method}:controller={json.dumps(name, ensure_ascii=False)}"],
        )
        for method in controller.methods
    ]
    text.write(text.muted("Try it in the Playground with"), text.joined(*tries, by=" · "))
    card.show(controller)


def _show_training(name: str) -> None:
    job = session.client().evaluator.get_job(name)
    with st.container(horizontal=True, vertical_alignment="center"):
        text.heading(f"Training {job.subject}", f"job {name}", jobs.state_badge(job), above=_BACK)
        jobs.control(job)
    jobs.follow(job, _show_progress)


def _show_progress(job: Job) -> None:
    state = session.client().controllers.get_training(job.name)
    if is_unfinished(state.job):
        text.write(jobs.progress(state.job))
    elif state.job.state == JOB_STATE_SUCCEEDED:
        made = links.link(state.controller, "controllers", controller=state.controller)
        text.notice(text.joined("It made", made), "good")
    else:
        jobs.show_stop(state.job)
    card.show(Controller(card=state.card))
