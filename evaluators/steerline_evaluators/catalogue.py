"""The metrics that a caller may ask for, and the checking of what they ask."""

import inspect
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal, NamedTuple, get_args, get_origin

from pydantic import ValidationError
from pydantic.fields import FieldInfo

from steerline.errors import invalid
from steerline.wording import shown, unknown
from steerline_evaluators.config import Kind, ScorerModel, ScoringConfig
from steerline_evaluators.metrics.base import Metric, ModelMetric, Score
from steerline_evaluators.plugins import load_metrics

_NEXT_PARAMETER = re.compile(r",(?=\s*[A-Za-z][\w-]*\s*=)")


class Parameter(NamedTuple):
    name: str
    default: str
    help: str
    choices: tuple[str, ...]


class MetricInfo(NamedTuple):
    name: str
    help: str
    scores: tuple[Score, ...]
    needs: tuple[str, ...]
    parameters: tuple[Parameter, ...]
    uses_model: bool


class Catalogue:
    def __init__(self, config: ScoringConfig) -> None:
        self._config = config
        self._types = {metric.name: metric for metric in load_metrics(config.metric_plugins)}
        for name, scorer in config.default_scorers.items():
            metric = self._type(name)
            if not issubclass(metric, ModelMetric):
                raise invalid(f"default_scorers: {name} uses no scorer")
            find_scorer(config, metric.kind, scorer)

    def describe(self) -> list[MetricInfo]:
        return [
            MetricInfo(
                metric.name,
                " ".join(inspect.cleandoc(metric.__doc__ or "").split()),
                metric.scores,
                metric.needs,
                tuple(self._parameter(metric, *field) for field in metric.model_fields.items()),
                issubclass(metric, ModelMetric),
            )
            for metric in self._types.values()
        ]

    def parse(self, spec: str) -> Metric:
        """The metric as people type it: `name` or `name:key=value,key=value`."""
        name, _, rest = spec.partition(":")
        params: dict[str, str] = {}
        for part in _NEXT_PARAMETER.split(rest) if rest.strip() else ():
            key, equals, value = part.partition("=")
            if not equals or _canonical(key) in params:
                raise invalid(f"write name:key=value,key=value, each key once; got {shown(spec)}")
            params[_canonical(key)] = _unquoted(value.strip())
        return self.create(name, params)

    def create(self, name: str, params: Mapping[str, Any] | None = None) -> Metric:
        """The metric with these parameters, whose values may be typed or text."""
        metric_type = self._type(name)
        given = self._operator_defaults(metric_type) | dict(params or {})
        for key in given.keys() - metric_type.model_fields.keys():
            complaint = unknown("parameter", key, metric_type.model_fields)
            raise invalid(f"{metric_type.name}: {complaint}")
        try:
            metric = metric_type(**given)
        except ValidationError as error:
            raise invalid(f"{metric_type.name}: {_first_fault(error)}") from None
        if isinstance(metric, ModelMetric):
            trained = metric.trained_scorer()
            metric.bind(trained or find_scorer(self._config, metric.kind, metric.model))
        return metric

    def _type(self, name: str) -> type[Metric]:
        if found := self._types.get(_canonical(name)):
            return found
        for metric in self._types.values():
            if _canonical(name) in (score.name.lower() for score in metric.scores):
                raise invalid(f"{name} is a score of the metric {metric.name}; ask for that")
        raise invalid(unknown("metric", name, self._types))

    def _operator_defaults(self, metric: type[Metric]) -> dict[str, Any]:
        scorer = self._config.default_scorers.get(metric.name)
        return {"model": scorer} if scorer else {}

    def _parameter(self, metric: type[Metric], name: str, field: FieldInfo) -> Parameter:
        choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
        if name == "model" and issubclass(metric, ModelMetric):
            choices = tuple(self._config.scorers_of(metric.kind))
        default = self._operator_defaults(metric).get(name, field.default)
        if field.is_required() or default is None:
            default = ""
        text = default if isinstance(default, str) else json.dumps(default, default=str)
        return Parameter(name, text, field.description or "", tuple(map(str, choices)))


def find_scorer(config: ScoringConfig, kind: Kind, name: str) -> ScorerModel:
    """The configured scorer with this name or path. Nothing else is ever loaded."""
    choices = config.scorers_of(kind)
    by_path = {scorer.path: scorer for scorer in reversed(choices.values())}
    if scorer := choices.get(name) or by_path.get(name):
        return scorer
    raise invalid(f"model: {unknown(kind.replace('_', ' ') + ' scorer', name, choices)}")


def _unquoted(value: str) -> str:
    """Text may be a JSON string, as in a method's spec."""
    with suppress(ValueError):
        return str(json.loads(value)) if value.startswith('"') else value
    return value


def _canonical(name: str) -> str:
    return name.strip().lower().replace("-", "_")


def _first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    field = fault["loc"][0] if fault["loc"] else "parameters"
    if fault["type"] == "missing":
        return f"{field} is required"
    complaint = re.sub(r"^(Input|Value error,) ", "", fault["msg"])
    return f"{field} {complaint}; got {shown(fault['input'])}"
