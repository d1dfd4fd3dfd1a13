"""Training as a cluster's task: it goes to a worker that is configured with its base."""

import uuid
from collections.abc import AsyncGenerator
from contextlib import aclosing

from steerline.v1.trainer_pb2 import TrainerReport, TrainerTask
from steerline_server.controllers.training_host import TRAIN, Interrupted, kind_of
from steerline_workers.cluster.dispatcher import Dispatcher
from steerline_workers.cluster.roster import Need


class ClusterTrainer:
    """A `Trainer`."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher

    def require(self, base: str) -> None:
        self._dispatcher.require_connected()
        self._dispatcher.roster.pools_for(_need(TRAIN, base))

    async def run(self, task: TrainerTask) -> AsyncGenerator[TrainerReport, None]:
        need, body = _need(kind_of(task), task.card.training.model), task.SerializeToString()
        outputs = self._dispatcher.run(need, uuid.uuid4().hex, body, is_job=False)
        started = 0
        async with aclosing(outputs):
            async for attempt, output in outputs:
                # The next worker must get the newest checkpoint, which this task does not name.
                if attempt != (started := started or attempt):
                    raise Interrupted
                yield TrainerReport.FromString(output)


def ability_for(base: str) -> str:
    return f"base model {base}"


def _need(kind: str, base: str) -> Need:
    return Need(kind, frozenset([ability_for(base)]))
