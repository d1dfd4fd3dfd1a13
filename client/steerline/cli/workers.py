"""`steerline workers`."""

import time

from google.protobuf.json_format import MessageToDict

from steerline.cli.gateways import Gateway
from steerline.cli.terminal import print_json, print_note, print_table, print_text
from steerline.v1.workers_pb2 import Worker, WorkerState
from steerline.wording import enum_word


async def print_workers(gateway: Gateway, *, as_json: bool) -> None:
    async with gateway.connect() as client:
        listing = await client.list_workers()
    if as_json:
        found = MessageToDict(listing, preserving_proto_field_name=True)
        print_json({"workers": [], "queues": []} | found)
    elif not listing.workers:
        print_note("No worker is live. Start one with `steerline worker`.")
    else:
        header = "worker", "state", "engine", "serves", "running", "waiting", "tasks", "last seen"
        print_table([header, *map(_row, listing.workers)])
        if rows := [(q.name, q.worker_count, q.waiting_tasks) for q in listing.queues]:
            print_text("")
            print_table([("queue", "workers", "waiting"), *rows])


def _row(worker: Worker) -> tuple[object, ...]:
    serves = [model.name for model in worker.models] + ["metrics"] * worker.scores
    age = max(0, time.time() - worker.last_seen_time.ToMilliseconds() / 1000)
    return (
        worker.name,
        enum_word(WorkerState, worker.state),
        worker.host or "none",
        ", ".join(serves),
        sum(model.load.running_requests for model in worker.models),
        sum(model.load.waiting_requests for model in worker.models),
        f"{worker.running_tasks} of {worker.max_tasks}" if worker.max_tasks else "",
        f"{age:.1f} s ago",
    )
