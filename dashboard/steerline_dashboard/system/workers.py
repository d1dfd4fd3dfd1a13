"""The workers behind the gateway, and their queues."""

import streamlit as st

from steerline.v1.workers_pb2 import ListWorkersResponse, Worker, WorkerState
from steerline_dashboard.ui import text
from steerline_dashboard.ui.tables import table

_TONES: dict[str, text.Tone] = {"serving": "good", "unhealthy": "error"}


def show(found: ListWorkersResponse) -> None:
    if found.workers:
        columns = ["Worker", "State", "Does", "Tasks", "Version", "Started", "Last seen"]
        table(columns, map(_row, found.workers), name="Workers")
    else:
        text.empty("No worker is alive", "Start one with steerline worker, on the same broker.")
    if not found.cluster:
        text.footnotes("With no broker there are no queues: requests wait at their model.")
    elif found.queues:
        st.subheader("Queues", anchor=False)
        rows = [
            [q.name, q.kind, q.model, f"{q.waiting_tasks:,}", q.worker_count] for q in found.queues
        ]
        numeric = ["Waiting", "Workers"]
        table(["Queue", "Kind", "Model", *numeric], rows, numeric=numeric, name="Queues")


def _row(worker: Worker) -> list[str]:
    state = WorkerState.Name(worker.state).removeprefix("WORKER_STATE_").lower()
    work = [f"{model.name} ({worker.host})" for model in worker.models]
    return [
        text.literal(worker.name),
        text.badge(state, _TONES.get(state, "warning")),
        text.literal(", ".join(work + ["metrics"] * worker.scores)),
        f"{worker.running_tasks} of {worker.max_tasks}" if worker.HasField("max_tasks") else "",
        worker.version,
        text.ago(worker.start_time),
        text.ago(worker.last_seen_time),
    ]
