"""What a scoring process does with a task: a function from a message to a message."""

import json
import logging
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from steerline.errors import SteerlineError, unable
from steerline.v1.controller_service_pb2 import Classification, ClassifyRequest
from steerline.v1.engine_pb2 import Failure
from steerline.v1.metrics_pb2 import CompareTokensResponse, Difference, Result
from steerline.v1.scorer_pb2 import (
    Measurements,
    MeasureTask,
    MetricChoice,
    ScorerReply,
    ScorerTask,
    SummarizeTask,
)
from steerline.wording import install_advice
from steerline_evaluators import measuring, summaries
from steerline_evaluators.catalogue import Catalogue
from steerline_evaluators.config import ScoringConfig
from steerline_evaluators.items import Item, Measurement, Record
from steerline_evaluators.metrics.base import Metric
from steerline_evaluators.scorers.pool import Scorers
from steerline_evaluators.similarity import token_similarity
from steerline_server.scoring.messages import direction_of, item_of

if TYPE_CHECKING:
    from steerline_workers.queries.suggesting import Suggester

logger = logging.getLogger(__name__)


class Worker:
    """Keeps its models loaded from task to task."""

    def __init__(self, config: ScoringConfig) -> None:
        self._catalogue = Catalogue(config)
        self._scorers = Scorers(config)
        self._suggester: Suggester | None = None
        self._doing = ""

    def answer(self, task: ScorerTask) -> ScorerReply:
        try:
            if task.HasField("measure"):
                return ScorerReply(measurements=self._measure_all(task.measure))
            if task.HasField("summarize"):
                return ScorerReply(results=self._summarize(task.summarize))
            if task.HasField("classify"):
                return ScorerReply(classifications=self._classify(task.classify, task.files[0]))
            if task.HasField("draft"):
                return ScorerReply(drafts=self._suggesting().draft(task.draft))
            if task.HasField("suggest"):
                return ScorerReply(suggestions=self._suggesting().suggest(task.suggest))
            self._doing, asked = "comparing tokens", task.compare_tokens
            tokens, matrix = token_similarity(asked.text, asked.model, self._scorers)
            found = CompareTokensResponse(tokens=tokens, similarities=matrix.ravel().tolist())
            return ScorerReply(tokens=found)
        except SteerlineError as error:
            return ScorerReply(failure=Failure(code=error.code.name, message=error.message))
        except Exception as error:
            if isinstance(error, ModuleNotFoundError) and error.name in ("torch", "transformers"):
                message = f"{self._doing} needs {error.name}: {install_advice('all')}"
                return ScorerReply(failure=Failure(code="FAILED_PRECONDITION", message=message))
            logger.debug("A task failed", exc_info=True)
            message = f"{self._doing} failed: {type(error).__name__}: {error}"
            return ScorerReply(failure=Failure(code="INTERNAL", message=message))

    def _suggesting(self) -> "Suggester":
        self._doing = "suggesting queries"
        from steerline_workers.queries.suggesting import Suggester

        self._suggester = self._suggester or Suggester(self._scorers.config)
        return self._suggester

    def _classify(self, request: ClassifyRequest, digest: str) -> list[Classification]:
        self._doing = "classifying"
        classifier = self._scorers.controller(request.controller, digest)
        return [
            Classification(probabilities=dict(zip(classifier.labels, table.mean(0), strict=True)))
            for table in classifier.probabilities(request.texts)
        ]

    def _metric(self, choice: MetricChoice) -> Metric:
        self._doing = f"the metric {choice.name}"
        metric = self._catalogue.create(choice.name, json.loads(choice.params))
        if metric.signature != choice.signature:
            raise unable(
                f"the metric {choice.signature} is {metric.signature} on a worker; "
                "give gateways and workers the same scorers and metric plug-ins"
            )
        return metric

    def _measure_all(self, task: MeasureTask) -> list[Measurements]:
        items = [None if example.error else item_of(example) for example in task.examples]
        return [self._measure(choice, items, task.with_scores) for choice in task.metrics]

    def _measure(
        self, choice: MetricChoice, items: Sequence[Item | None], with_scores: bool
    ) -> Measurements:
        metric = self._metric(choice)
        known = {index: Measurement(data) for index, data in choice.known.items()}
        wanted = {index: item for index, item in enumerate(items) if item and index not in known}
        measured = measuring.measure(metric, list(wanted.values()), self._scorers)
        known.update(zip(wanted, measured, strict=True))
        found = [known.get(index) for index in range(len(items))]
        return Measurements(
            data=[each.data if each else b"" for each in found],
            reasons=[each.reason if each else "" for each in found],
            failed=[each is None for each in found],
            scores=[_own_scores(metric, each) for each in found] if with_scores else [],
        )

    def _summarize(self, task: SummarizeTask) -> list[Result]:
        metric = self._metric(task.metric)
        results = list(map(_result, summaries.summarize(metric, _records(task.variant))))
        if task.comparisons:
            ours, theirs = _records(task.variant), _records(task.baseline)
            differences = summaries.compare(metric, ours, theirs, task.comparisons)
            for result, difference in zip(results, differences, strict=True):
                result.difference.CopyFrom(_difference(difference))
        return results


def _own_scores(metric: Metric, measurement: Measurement | None) -> str:
    if measurement is None or measurement.reason:
        return "{}"
    return json.dumps(metric.item_values(measurement.data))


def _records(found: Measurements) -> Iterator[Record]:
    columns = zip(found.prompts, found.failed, found.data, found.reasons, strict=True)
    for prompt, failed, data, reason in columns:
        yield Record(prompt, None if failed else Measurement(data, reason))


def _result(summary: summaries.Summary) -> Result:
    return Result(
        name=summary.name,
        value=summary.value,
        low=summary.low,
        high=summary.high,
        reason=summary.reason or None,
        output_count=summary.n,
        prompt_count=summary.prompts,
        failed_count=summary.failed,
        undefined_count=summary.undefined,
        direction=direction_of(summary.direction),
        signature=summary.signature,
    )


def _difference(difference: summaries.Difference) -> Difference:
    return Difference(
        value=difference.value,
        low=difference.low,
        high=difference.high,
        p_value=difference.p_value,
        significant=difference.significant,
        prompt_count=difference.prompts,
        reason=difference.reason or None,
    )
