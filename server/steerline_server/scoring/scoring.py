"""Has outputs measured and summarized, with a cache for the metrics that use models."""

import asyncio
import json
from collections.abc import Sequence
from typing import TYPE_CHECKING

from steerline.errors import prefixed
from steerline.v1.metrics_pb2 import CompareTokensRequest, CompareTokensResponse, Result
from steerline.v1.prompts_pb2 import Example
from steerline.v1.scorer_pb2 import Measurements, MeasureTask, MetricChoice, ScorerTask
from steerline_evaluators.controllers.labels import label_index
from steerline_server.controllers.registry import find, find_classifier
from steerline_server.scoring.host import Scorer
from steerline_server.store import scores
from steerline_server.store.database import Store
from steerline_server.store.runs import ChosenMetric

if TYPE_CHECKING:
    from steerline_server.scoring.choosing import Metrics


class Scoring:
    def __init__(self, host: Scorer, store: Store) -> None:
        self.host = host
        self._metrics: Metrics | None = None
        self._store = store

    @property
    def metrics(self) -> "Metrics":
        # Loaded on first use, so that a command that names no metric starts sooner.
        from steerline_server.scoring.choosing import Metrics

        if not self._metrics or self._metrics.config is not self.host.config:
            self._metrics = Metrics(self.host.config)
        return self._metrics

    async def choose(self, specs: Sequence[str]) -> list[ChosenMetric]:
        """A controller is pinned to the version that its name means now."""
        controllers = {}
        for metric in self.metrics.controllers_in(specs):
            name, classifies = metric.named_controller, metric.classifies
            with prefixed(metric.name):
                found = (
                    find_classifier(self._store, name) if classifies else find(self._store, name)
                )
                controllers[name] = await found
                # Or a run would write all its texts, and then have no score for them.
                if label := getattr(metric, "label", "").strip():
                    label_index(controllers[name].card, label)
        return self.metrics.choose(specs, controllers)

    def chunk_size(self, metrics: Sequence[ChosenMetric]) -> int:
        """How many outputs to measure at once. With a model, others must soon get a turn."""
        return 128 if any(map(self.metrics.uses_model, metrics)) else 1000

    async def measure(
        self,
        metrics: Sequence[ChosenMetric],
        examples: Sequence[Example],
        *,
        with_scores: bool = False,
    ) -> Sequence[Measurements]:
        choices = list(map(_choice, metrics))
        # The others are worked out sooner than they could be looked up.
        keys = {
            at: await asyncio.to_thread(self.metrics.cache_keys, metric, examples)
            for at, metric in enumerate(metrics)
            if self.metrics.uses_model(metric)
        }
        for at, by_index in keys.items():
            cached = await self._store.read(scores.cached, set(by_index.values()))
            choices[at].known.update(
                {i: cached[key] for i, key in by_index.items() if key in cached}
            )
        task = MeasureTask(metrics=choices, examples=examples, with_scores=with_scores)
        files = self.metrics.files_of(metrics)
        found = (await self.host.call(ScorerTask(measure=task, files=files))).measurements
        fresh = {
            key: found[at].data[index]
            for at, by_index in keys.items()
            for index, key in by_index.items()
            if index not in choices[at].known and not found[at].reasons[index]
        }
        if fresh:
            await self._store.write(scores.cache, fresh)
        return found

    async def summarize(self, metric: ChosenMetric, task: ScorerTask) -> Sequence[Result]:
        """`task` holds the statistics, which may be too large to copy."""
        task.summarize.metric.CopyFrom(_choice(metric))
        results = (await self.host.call(task)).results
        for result in results:
            result.name += metric.suffix
        return results

    async def compare_tokens(self, request: CompareTokensRequest) -> CompareTokensResponse:
        return (await self.host.call(ScorerTask(compare_tokens=request))).tokens


def _choice(metric: ChosenMetric) -> MetricChoice:
    return MetricChoice(
        name=metric.name, params=json.dumps(metric.params), signature=metric.signature
    )
