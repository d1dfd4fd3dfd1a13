"""Scoring as a cluster's task: each chunk goes to a worker that has its metrics and scorers."""

import json
import uuid
from collections.abc import Iterable
from contextlib import aclosing

from steerline.v1.scorer_pb2 import ScorerReply, ScorerTask
from steerline_evaluators.catalogue import find_scorer
from steerline_evaluators.config import BUILT_IN_SCORERS, Kind, ScorerModel, ScoringConfig
from steerline_workers.cluster.dispatcher import Dispatcher
from steerline_workers.cluster.roster import Need, Roster

SCORE = "score"


class ClusterScorer:
    """A `Scorer`. Beside the gateway's own scorers, it knows those that workers have announced."""

    def __init__(self, config: ScoringConfig, dispatcher: Dispatcher) -> None:
        self.config = self._own = config
        self.width = 1
        self._dispatcher = dispatcher
        self._announced: dict[str, str] = {}
        dispatcher.watch(self._learn)

    async def start(self) -> None:
        """Workers start their own processes."""

    async def call(self, task: ScorerTask) -> ScorerReply:
        need = Need(SCORE, frozenset(self._needs(task)))
        outputs = self._dispatcher.run(
            need, uuid.uuid4().hex, task.SerializeToString(), is_job=True
        )
        async with aclosing(outputs):
            _, output = await anext(outputs)
        return ScorerReply.FromString(output)

    async def close(self) -> None:
        """The dispatcher belongs to whoever made it."""

    def _needs(self, task: ScorerTask) -> Iterable[str]:
        if task.HasField("compare_tokens"):
            # A name that no worker has ever had is the caller's mistake.
            find_scorer(self.config, Kind.LANGUAGE_MODEL, task.compare_tokens.model)
            yield _scorer(task.compare_tokens.model)
            return
        if task.WhichOneof("task") in ("draft", "suggest"):
            # Every scoring worker can, from the controllers' files.
            return
        if task.HasField("classify"):
            yield _metric("attribute")
            return
        known = _scorer_names(self.config)
        for metric in task.measure.metrics or [task.summarize.metric]:
            yield _metric(metric.name)
            if isinstance(name := json.loads(metric.params).get("model"), str) and name in known:
                yield _scorer(name)

    def _learn(self, roster: Roster) -> None:
        self.width = max(1, sum(pool.slots for pool in roster.pools_of(SCORE, "")))
        announced = dict(self._announced)
        for announcement in roster.announcements:
            announced.update(announcement.scorers)
        if announced != self._announced:
            theirs = {name: ScorerModel.model_validate_json(it) for name, it in announced.items()}
            self.config = self._own.model_copy(update={"scorers": theirs | self._own.scorers})
            self._announced = announced


def abilities_of(metrics: Iterable[str], config: ScoringConfig) -> list[str]:
    return [*map(_metric, metrics), *map(_scorer, _scorer_names(config))]


def _scorer_names(config: ScoringConfig) -> set[str]:
    scorers = BUILT_IN_SCORERS | config.scorers
    return {*scorers, *(scorer.path for scorer in scorers.values())}


def _metric(name: str) -> str:
    return f"metric {name}"


def _scorer(name: str) -> str:
    return f"scorer {name}"
