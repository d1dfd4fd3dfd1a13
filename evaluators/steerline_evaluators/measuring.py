"""The first phase: a chunk of items becomes statistics that can be stored and cached."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any

from steerline_evaluators.items import Item, Measurement, Undefined
from steerline_evaluators.metrics.base import Metric, ModelMetric
from steerline_evaluators.scorers.pool import Scorers
from steerline_evaluators.text.scripts import is_written_in


def measure(metric: Metric, items: Sequence[Item], scorers: Scorers) -> list[Measurement]:
    """A measurement for each item. Items that look alike to the metric are measured once."""
    seen = [Item(**{"text": "", **_inputs(metric, item)}) for item in items]
    found: dict[Item, bytes | Undefined | None] = {
        item: _obstacle(metric, item, scorers) for item in dict.fromkeys(seen)
    }
    # With nothing to measure, no model is loaded.
    if usable := [item for item, obstacle in found.items() if obstacle is None]:
        found.update(zip(usable, metric.measure(usable, scorers), strict=True))
    return [
        Measurement(reason=result.reason)
        if isinstance(result, Undefined)
        else Measurement(result or b"")
        for result in map(found.__getitem__, seen)
    ]


def cache_keys(metric: Metric, items: Sequence[Item]) -> list[bytes]:
    """A SHA-256 digest for each item. Equal keys mean equal measurements."""
    signature = metric.signature
    contents = (json.dumps([signature, _inputs(metric, item)]) for item in items)
    return [hashlib.sha256(content.encode()).digest() for content in contents]


def _inputs(metric: Metric, item: Item) -> dict[str, Any]:
    return {field: getattr(item, field) for field in (*metric.needs, *metric.reads)}


def _obstacle(metric: Metric, item: Item, scorers: Scorers) -> Undefined | None:
    for field in metric.needs:
        if not item.has(field):
            return Undefined(f"{metric.name} needs `{field}`, which is empty")
    if isinstance(metric, ModelMetric) and not _can_read(metric, item, metric.scorer.scripts):
        others = scorers.config.scorers_of(metric.kind)
        able = (name for name, other in others.items() if _can_read(metric, item, other.scripts))
        advice = next((f"; try {metric.name}:model={name}" for name in able), "")
        return Undefined(metric.scorer.limits(metric.model) + advice)
    return metric.obstacle(item)


def _can_read(metric: ModelMetric, item: Item, scripts: tuple[str, ...]) -> bool:
    return all(is_written_in(text, scripts) for text in metric.judged(item))
