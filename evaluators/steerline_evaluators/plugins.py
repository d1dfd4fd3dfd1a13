"""All that a metric from outside the package imports, and the loading of such metrics."""

import hashlib
import inspect
from collections.abc import Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from steerline_evaluators.config import Kind
from steerline_evaluators.items import Item, Undefined
from steerline_evaluators.metrics.base import Direction, Metric, ModelMetric, Score, SummedMetric
from steerline_evaluators.metrics.registry import BUILT_IN
from steerline_evaluators.plugin_loading import classes_in, loading
from steerline_evaluators.text.words import words

__all__ = [
    "Direction",
    "Item",
    "Kind",
    "Metric",
    "ModelMetric",
    "Score",
    "SummedMetric",
    "Undefined",
    "words",
]


def load_metrics(plugins: Sequence[str]) -> list[type[Metric]]:
    """The built-in metrics, then those of the plug-ins."""
    metrics = list(BUILT_IN)
    for plugin in dict.fromkeys(plugins):
        with loading(plugin) as names:
            for metric in _metrics_in(names):
                _check(metric, metrics)
                metrics.append(metric)
    return metrics


def _metrics_in(names: Mapping[str, Any]) -> list[type[Metric]]:
    found = [each for each in classes_in(names, Metric, "name") if each not in BUILT_IN]
    if not found:
        raise ValueError("it defines no Metric with a name")
    # An edited file must not be served the statistics that were cached before the edit.
    digest = hashlib.sha256(Path(names["__file__"]).read_bytes()).hexdigest()[:12]
    for metric in found:
        if "version" not in vars(metric):
            metric.version = digest
    return found


def _check(metric: type[Metric], others: Sequence[type[Metric]]) -> None:
    if not metric.name.isidentifier() or not metric.name.islower():
        raise ValueError(f"a metric's name is a lower-case identifier; got {metric.name!r}")
    if any(other.name == metric.name for other in others):
        raise ValueError(f"another metric is named {metric.name}")
    scores = getattr(metric, "scores", ())
    if not scores or not all(isinstance(score, Score) for score in scores):
        raise ValueError(f"{metric.name} needs scores, a tuple of Score")
    taken = {score.name for other in others for score in other.scores}
    if clashes := taken & {score.name for score in scores}:
        raise ValueError(f"another metric has a score named {min(clashes)}")
    if strays := {*metric.needs, *metric.reads} - {field.name for field in fields(Item)}:
        raise ValueError(f"{metric.name} reads {min(strays)!r}, which is no field of an Item")
    if issubclass(metric, ModelMetric) and not hasattr(metric, "kind"):
        raise ValueError(f"{metric.name} needs the kind of its scorer")
    if inspect.isabstract(metric):
        raise ValueError(f"{metric.name} does not define {min(metric.__abstractmethods__)}")
