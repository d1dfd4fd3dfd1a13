"""What the metrics that look for a wanted label share."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pydantic import Field

from steerline.wording import unknown
from steerline_evaluators.items import Item, Undefined
from steerline_evaluators.metrics.base import ModelMetric, Numbers, SummedMetric
from steerline_evaluators.scorers.pool import Scorers
from steerline_evaluators.stats.jackknife import Floats
from steerline_evaluators.text.sentences import may_lack_space


class Verdicts(NamedTuple):
    labels: Sequence[str]
    probabilities: Sequence[Floats] | Floats
    """By text and label."""
    are_exclusive: bool = True


class TargetedMetric(ModelMetric, SummedMetric):
    """Reports the share of outputs that get their wanted label, then its mean probability."""

    needs = ("text",)
    reads = ("target_label", "prompt")

    label: str = Field("", description="The wanted label. Unset, each prompt's target_label.")
    with_prompt: bool = Field(False, description="Whether to judge the prompt and output as one.")

    @abstractmethod
    def classify(self, texts: list[str], scorers: Scorers) -> Verdicts: ...

    def judged(self, item: Item) -> tuple[str]:
        prompt = item.prompt if self.with_prompt else ""
        return (prompt + " " * may_lack_space(prompt, item.text) + item.text,)

    def obstacle(self, item: Item) -> Undefined | None:
        if self.label or item.has("target_label"):
            return None
        return Undefined(f"{self.name} needs `target_label`, or {self.name}:label=...")

    def count_all(self, items: Sequence[Item], scorers: Scorers) -> Iterator[Numbers | Undefined]:
        verdicts = self.classify([self.judged(item)[0] for item in items], scorers)
        labels = [label.lower() for label in verdicts.labels]
        for item, probabilities in zip(items, verdicts.probabilities, strict=True):
            wanted = (self.label or item.target_label).strip().lower()
            if wanted in labels:
                index = labels.index(wanted)
                is_likeliest, probability = probabilities.argmax() == index, probabilities[index]
                yield [is_likeliest if verdicts.are_exclusive else probability >= 0.5, probability]
            else:
                yield Undefined(unknown("label", wanted, labels))
