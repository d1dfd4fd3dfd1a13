"""Whether outputs are on a wanted topic, with no classifier trained for it."""

import re
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from steerline.errors import invalid
from steerline.wording import unknown
from steerline_evaluators.config import Kind
from steerline_evaluators.metrics.base import Direction, Score, ScorerName
from steerline_evaluators.metrics.targeted import TargetedMetric, Verdicts
from steerline_evaluators.scorers.pool import Scorers


class Topic(TargetedMetric):
    """The share of outputs for which an NLI model picks the wanted topic from a list."""

    name = "topic"
    scores = (
        Score("topic_accuracy", Direction.HIGHER, 0, 1),
        Score("topic_probability", Direction.HIGHER, 0, 1),
    )
    kind = Kind.NLI

    model: ScorerName = "bart-mnli"
    labels: tuple[str, ...] = Field(description="The topics to choose from, with commas between.")
    template: str = Field(
        "This text is about {}.", max_length=200, description="The hypothesis; {} is the topic."
    )

    @field_validator("labels", mode="before")
    @classmethod
    def _split(cls, labels: Any) -> Any:
        if isinstance(labels, str):
            return [label.strip(" \"'") for label in re.split("[,，、]", labels.strip("[]"))]
        return labels

    @field_validator("labels")
    @classmethod
    def _check_labels(cls, labels: tuple[str, ...]) -> tuple[str, ...]:
        different = {label.lower() for label in labels if label}
        if not 2 <= len(different) == len(labels) <= 64:
            raise ValueError("should be 2 to 64 different topics")
        return labels

    @field_validator("template")
    @classmethod
    def _check_template(cls, template: str) -> str:
        if "{}" not in template:
            raise ValueError("should have {} for the topic")
        return template

    @model_validator(mode="after")
    def _check_label(self) -> Self:
        if self.label and self.label.lower() not in map(str.lower, self.labels):
            raise invalid(f"{self.name}: {unknown('label', self.label, self.labels)}")
        return self

    def classify(self, texts: list[str], scorers: Scorers) -> Verdicts:
        hypotheses = [self.template.replace("{}", label) for label in self.labels]
        return Verdicts(self.labels, scorers.entailment(self.scorer).choose(texts, hypotheses))
