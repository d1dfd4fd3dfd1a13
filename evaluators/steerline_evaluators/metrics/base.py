"""What a metric is. Its pydantic fields are its parameters, and its docstring is its help.

A metric works in two phases. `measure` turns items into statistics that can be stored, chunk by
chunk. `estimate` turns the statistics of a whole set into values, and needs no model.
"""

import json
import logging
import math
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from steerline_evaluators.config import Kind, ScorerModel
from steerline_evaluators.items import Item, Undefined
from steerline_evaluators.scorers.pool import Scorers
from steerline_evaluators.stats.jackknife import Estimate, Floats, Sample

logger = logging.getLogger(__name__)

Numbers = Sequence[float] | Floats
ScorerName = Annotated[str, Field(description="The name of a configured scorer.")]

NO_TOKENS = Undefined("the text has no tokens that the scorer knows")


class Direction(StrEnum):
    HIGHER = "higher"
    LOWER = "lower"
    NEITHER = "neither"


class Score(NamedTuple):
    """One of the values that a metric reports."""

    name: str
    direction: Direction
    """Which way is better."""
    lowest: float = -math.inf
    highest: float = math.inf
    undefined: str = "it is undefined for these outputs"
    """The reason to give where the value is not a number."""
    logarithmic: bool = False
    """Whether its interval is worked out for its logarithm."""
    drift: float = 1
    """The factor by which all outputs' values may move at once, which resampling cannot see."""


class Metric(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    name: ClassVar[str]
    scores: ClassVar[tuple[Score, ...]]
    needs: ClassVar[tuple[str, ...]] = ()
    """The fields of an item that must not be blank. `measure` sees only items that have them."""
    reads: ClassVar[tuple[str, ...]] = ("text",)
    """The other fields that it reads. It sees no more, since the cache keys hold no more."""
    version: ClassVar[int | str] = 1
    """Changes whenever stored statistics would."""
    depends_on_size: ClassVar[bool] = False
    """Whether more outputs move the value, so that a comparison must take equally many."""
    outputs_per_prompt: ClassVar[int | None] = None
    """The most outputs of one prompt that it can use."""
    by_default: ClassVar[bool] = True
    """Whether it may be chosen for a caller who names no metric."""
    controller_field: ClassVar[str] = ""
    """The parameter that names a controller, if one does."""
    classifies: ClassVar[bool] = False
    """Whether that controller must be one that gives a text's labels."""

    @property
    def named_controller(self) -> str:
        """Once it is pinned, `name@version#digest`."""
        return str(getattr(self, self.controller_field)) if self.controller_field else ""

    def pinned(self, name: str, digest: str) -> dict[str, object]:
        """Its parameters with the controller's version and file, which only a gateway knows."""
        return self.params | {self.controller_field: f"{name}#{digest}"}

    @property
    def params(self) -> dict[str, Any]:
        """With the name, all that a catalogue needs to make this metric again. Plain JSON."""
        return self.model_dump(mode="json")

    @property
    def signature(self) -> str:
        """Values can be compared, and statistics reused, where their signatures are equal."""
        settings = (f"{key}:{_plain(value)}" for key, value in self.settings().items())
        return "|".join([self.name, *settings, f"version:{self.version}"])

    def settings(self) -> dict[str, Any]:
        """All that the signature names."""
        return {key: value for key, value in self.params.items() if value not in (None, "")}

    def obstacle(self, item: Item) -> Undefined | None:
        """Any other cause, known without a model, to keep an item from `measure`."""
        return None

    @abstractmethod
    def measure(self, items: Sequence[Item], scorers: Scorers) -> Iterable[bytes | Undefined]:
        """Each item's statistics, which depend on that item alone."""

    @abstractmethod
    def estimate(self, sample: Sample) -> Sequence[Estimate] | Undefined:
        """An estimate for each of `scores`."""

    def item_values(self, data: bytes) -> dict[str, float]:
        """The scores that one output has on its own."""
        return {}


class SummedMetric(Metric):
    """A metric whose values follow from the sums of a few numbers for each item."""

    def count(self, item: Item) -> Numbers | Undefined:
        """An item's numbers. Override this, or `count_all` to work in batches."""
        raise NotImplementedError(f"{type(self).__name__} defines neither count nor count_all")

    def count_all(self, items: Sequence[Item], scorers: Scorers) -> Iterable[Numbers | Undefined]:
        for item in items:
            try:
                yield self.count(item)
            except Exception as error:
                # One odd text must not cost the whole set its value.
                logger.debug("%s failed", self.name, exc_info=True)
                yield Undefined(f"{self.name} raised {type(error).__name__}: {error}")

    def values(self, sums: Floats, outputs: Floats) -> Iterable[Floats]:
        """Each score, from `sums[i]`, the sum of number i. Unless overridden, their means.

        Every argument has an entry for each resample, so the formula must work on arrays.
        """
        return sums / outputs

    def prompt_sums(self, sample: Sample) -> Floats:
        return np.add.reduceat(sample.rows(), sample.starts)

    def measure(self, items: Sequence[Item], scorers: Scorers) -> Iterable[bytes | Undefined]:
        for numbers in self.count_all(items, scorers):
            if isinstance(numbers, Undefined):
                yield numbers
            elif np.isfinite(row := np.asarray(numbers, np.float64)).all():
                yield row.tobytes()
            else:
                yield Undefined(f"{self.name} is not a finite number for this output")

    def estimate(self, sample: Sample) -> list[Estimate]:
        parts = np.column_stack([self.prompt_sums(sample), np.bincount(sample.prompts)])
        whole = parts.sum(0)
        resamples = np.vstack([whole, whole - parts]).T
        with np.errstate(all="ignore"):
            values = self.values(resamples[:-1], resamples[-1])
            return [Estimate(float(value[0]), value[1:]) for value in values]

    def item_values(self, data: bytes) -> dict[str, float]:
        estimates = self.estimate(Sample([data], np.zeros(1, np.int64)))
        pairs = zip(self.scores, estimates, strict=False)
        return {score.name: found.value for score, found in pairs if math.isfinite(found.value)}


class ModelMetric(Metric):
    """A metric that asks a scorer. Give `model` a default, and the catalogue finds the scorer."""

    kind: ClassVar[Kind]
    model: ScorerName
    _scorer: ScorerModel

    @property
    def scorer(self) -> ScorerModel:
        return self._scorer

    def trained_scorer(self) -> ScorerModel | None:
        """A controller that takes the place of `model`."""
        return None

    def bind(self, scorer: ScorerModel) -> None:
        self._scorer = scorer

    def judged(self, item: Item) -> Iterable[str]:
        """The texts that the scorer must be able to read."""
        return item.text, item.prompt, item.source, *item.references

    def settings(self) -> dict[str, Any]:
        facts = self.scorer.model_dump(mode="json", exclude={"kind", "path"}, exclude_defaults=True)
        return super().settings() | {"model": self.scorer.path} | facts


def _plain(value: object) -> str:
    is_plain = isinstance(value, str) and "|" not in value
    return str(value) if is_plain else json.dumps(value, ensure_ascii=False, separators=(",", ":"))
