"""Chooses metrics, and has them measured and summarized, with a cache for those that use models."""

import asyncio
import json
from collections import Counter
from collections.abc import Collection, Sequence

from steerline.errors import SteerlineError, unable
from steerline.v1.metrics_pb2 import (
    CompareTokensRequest,
    CompareTokensResponse,
    MetricInfo,
    Result,
)
from steerline.v1.prompts_pb2 import Example
from steerline.v1.scorer_pb2 import Measurements, MeasureTask, MetricChoice, ScorerTask
from steerline_evaluators.catalogue import Catalogue, find_scorer
from steerline_evaluators.config import Kind, ScoringConfig
from steerline_evaluators.measuring import cache_keys
from steerline_evaluators.metrics.base import Metric, ModelMetric
from steerline_server.scoring.host import ScorerHost
from steerline_server.scoring.messages import describe, item_of
from steerline_server.store import scores
from steerline_server.store.database import Store
from steerline_server.store.runs import RunMetric


class Scoring:
    def __init__(self, config: ScoringConfig, threads: int | None, store: Store) -> None:
        self._config = config
        self._catalogue = Catalogue(config)
        self._host = ScorerHost(config, threads)
        self._store = store

    def describe(self) -> list[MetricInfo]:
        return list(map(describe, self._catalogue.describe()))

    def suited(self, fields: Collection[str]) -> list[str]:
        """The metrics that need no model, no parameter, and no field beyond these."""
        offered = [info for info in self._catalogue.describe() if not info.uses_model]
        names = [info.name for info in offered if set(info.needs) <= {"text", *fields}]
        return list(filter(self._needs_no_parameter, names))

    def choose(self, specs: Sequence[str]) -> list[RunMetric]:
        """Each metric once. Those that share a name are told apart by their parameters."""
        by_signature: dict[str, tuple[str, Metric]] = {}
        for spec in specs:
            metric = self._catalogue.parse(spec)
            by_signature.setdefault(metric.signature, (spec, metric))
        uses = Counter(metric.name for _, metric in by_signature.values())
        chosen = []
        for signature, (spec, metric) in by_signature.items():
            suffix = "".join(spec.partition(":")[1:]) if uses[metric.name] > 1 else ""
            chosen.append(RunMetric(spec, metric.name, metric.params, signature, suffix))
        return chosen

    def restore(self, chosen: RunMetric) -> Metric:
        """The metric, if it still measures as it did when it was chosen."""
        metric = self._catalogue.create(chosen.name, chosen.params)
        if metric.signature != chosen.signature:
            raise unable(
                f"the metric {chosen.signature} is now {metric.signature}; "
                "make a new run --from this one"
            )
        return metric

    async def measure(
        self, metrics: Sequence[Metric], examples: Sequence[Example], *, with_scores: bool = False
    ) -> Sequence[Measurements]:
        choices = list(map(_choice, metrics))
        # The others are worked out sooner than they could be looked up.
        costly = [at for at, metric in enumerate(metrics) if isinstance(metric, ModelMetric)]
        keys = {at: await asyncio.to_thread(_keys, metrics[at], examples) for at in costly}
        for at, by_index in keys.items():
            cached = await self._store.read(scores.cached, set(by_index.values()))
            choices[at].known.update(
                {i: cached[key] for i, key in by_index.items() if key in cached}
            )
        task = MeasureTask(metrics=choices, examples=examples, with_scores=with_scores)
        found = (await self._host.call(ScorerTask(measure=task))).measurements
        fresh = {
            key: found[at].data[index]
            for at, by_index in keys.items()
            for index, key in by_index.items()
            if index not in choices[at].known and not found[at].reasons[index]
        }
        if fresh:
            await self._store.write(scores.cache, fresh)
        return found

    async def summarize(self, metric: Metric, suffix: str, task: ScorerTask) -> Sequence[Result]:
        """`task` holds the statistics, which may be too large to copy."""
        task.summarize.metric.CopyFrom(_choice(metric))
        results = (await self._host.call(task)).results
        for result in results:
            result.name += suffix
        return results

    async def compare_tokens(self, request: CompareTokensRequest) -> CompareTokensResponse:
        find_scorer(self._config, Kind.LANGUAGE_MODEL, request.model)
        return (await self._host.call(ScorerTask(compare_tokens=request))).tokens

    async def close(self) -> None:
        await self._host.close()

    def _needs_no_parameter(self, name: str) -> bool:
        try:
            return bool(self._catalogue.parse(name))
        except SteerlineError:
            return False


def chunk_size(metrics: Sequence[Metric]) -> int:
    """How many outputs to measure at once. With a model, others must not wait long for a turn."""
    return 128 if any(isinstance(metric, ModelMetric) for metric in metrics) else 1000


def _choice(metric: Metric) -> MetricChoice:
    return MetricChoice(name=metric.name, params=json.dumps(metric.params))


def _keys(metric: Metric, examples: Sequence[Example]) -> dict[int, bytes]:
    items = {index: item_of(each) for index, each in enumerate(examples) if not each.error}
    return dict(zip(items, cache_keys(metric, list(items.values())), strict=True))
