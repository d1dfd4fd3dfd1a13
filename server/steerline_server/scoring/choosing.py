"""The metrics as a gateway knows them: it lists and checks them, and runs none."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import fields

from steerline.errors import SteerlineError, invalid, unable
from steerline.naming import full_name
from steerline.v1.controllers_pb2 import Controller
from steerline.v1.metrics_pb2 import MetricInfo
from steerline.v1.prompts_pb2 import Example
from steerline_evaluators.catalogue import Catalogue
from steerline_evaluators.config import ScoringConfig
from steerline_evaluators.items import Item
from steerline_evaluators.measuring import cache_keys
from steerline_evaluators.metrics.base import Metric, ModelMetric
from steerline_server.scoring.messages import describe, item_of
from steerline_server.store.runs import ChosenMetric


class Metrics:
    def __init__(self, config: ScoringConfig) -> None:
        self.config = config
        self._catalogue = Catalogue(config)

    def describe(self) -> list[MetricInfo]:
        return list(map(describe, self._catalogue.describe()))

    def suited(self, known: Collection[str]) -> list[str]:
        """The metrics that need no model, no parameter, and no field of an item beyond these."""
        offered = [info for info in self._catalogue.describe() if not info.uses_model]
        names = [info.name for info in offered if set(info.needs) <= {"text", *known}]
        return list(filter(self._is_default, names))

    def suited_to(self, examples: Sequence[Example]) -> list[str]:
        items, names = list(map(item_of, examples)), [field.name for field in fields(Item)]
        return self.suited([name for name in names if any(item.has(name) for item in items)])

    def controllers_in(self, specs: Sequence[str]) -> list[Metric]:
        """Those that name a controller."""
        return [each for each in map(self._catalogue.parse, specs) if each.named_controller]

    def files_of(self, chosen: Sequence[ChosenMetric]) -> list[str]:
        """The digests of their controllers."""
        names = (self.restore(each).named_controller for each in chosen)
        return [name.partition("#")[2] for name in names if name]

    def choose(
        self, specs: Sequence[str], controllers: Mapping[str, Controller]
    ) -> list[ChosenMetric]:
        """Each metric once. Those that share a name are told apart by their parameters."""
        by_signature: dict[str, tuple[str, Metric]] = {}
        for spec in specs:
            metric = self._catalogue.parse(spec)
            if metric.named_controller:
                spec, metric = self._pinned(spec, metric, controllers[metric.named_controller])
            by_signature.setdefault(metric.signature, (spec, metric))
        uses = Counter(metric.name for _, metric in by_signature.values())
        chosen = []
        for signature, (spec, metric) in by_signature.items():
            suffix = "".join(spec.partition(":")[1:]) if uses[metric.name] > 1 else ""
            chosen.append(ChosenMetric(spec, metric.name, metric.params, signature, suffix))
        return chosen

    def restore(self, chosen: ChosenMetric) -> Metric:
        """The metric, if it still measures as it did when it was chosen."""
        metric = self._catalogue.create(chosen.name, chosen.params)
        if metric.signature != chosen.signature:
            raise unable(
                f"the metric {chosen.signature} is now {metric.signature}; "
                "make a new run --from this one"
            )
        return metric

    def uses_model(self, chosen: ChosenMetric) -> bool:
        return isinstance(self.restore(chosen), ModelMetric)

    def cache_keys(self, chosen: ChosenMetric, examples: Sequence[Example]) -> dict[int, bytes]:
        """By the index of each example that has a text."""
        items = {index: item_of(each) for index, each in enumerate(examples) if not each.error}
        keys = cache_keys(self.restore(chosen), list(items.values()))
        return dict(zip(items, keys, strict=True))

    def _pinned(self, spec: str, metric: Metric, controller: Controller) -> tuple[str, Metric]:
        if re.search(r"[:,]\s*model\s*=", spec, re.IGNORECASE):
            raise invalid("attribute: give either model or controller")
        name, field = full_name(controller), metric.controller_field
        spec = re.sub(rf"(?i)(?<=[:,])\s*{field}\s*=[^,]*", f"{field}={name}", spec)
        return spec, self._catalogue.create(metric.name, metric.pinned(name, controller.digest))

    def _is_default(self, name: str) -> bool:
        try:
            return self._catalogue.parse(name).by_default
        except SteerlineError:
            return False
