"""Populations of prompts to draw from, and how often the intervals hold the true value."""

from collections.abc import Sequence

import numpy as np

from benchmarks.metrics.data import Output
from benchmarks.metrics.scoring import records
from steerline_evaluators.items import Measurement, Record
from steerline_evaluators.metrics.base import Metric
from steerline_evaluators.summaries import Difference, Summary

_WORDS = np.array([f"w{index}" for index in range(20_000)])
_ZIPF = np.cumsum(1 / np.arange(1, len(_WORDS) + 1) ** 1.2)


def coverage(trials: Sequence[Summary | Difference], truth: float | None = None) -> float:
    """With no `truth`, it is the mean of the trials: a set's diversity depends on its size."""
    if truth is None:
        truth = np.mean([trial.value for trial in trials])
    return float(np.mean([trial.low <= truth <= trial.high for trial in trials]))


class Population:
    """Measured outputs, by prompt."""

    def __init__(self, records: Sequence[Record]) -> None:
        groups: dict[object, list[Measurement]] = {}
        for prompt, measurement in records:
            groups.setdefault(prompt, []).append(measurement)
        self.groups = list(groups.values())

    def take(self, prompts: Sequence[int]) -> list[Record]:
        return [Record(new, each) for new, old in enumerate(prompts) for each in self.groups[old]]

    def draw(self, rng: np.random.Generator, prompts: int, replace: bool = True) -> list[Record]:
        return self.take(rng.choice(len(self.groups), prompts, replace=replace))


def zipf_words(rng: np.random.Generator, count: int) -> np.ndarray:
    return _WORDS[_ZIPF.searchsorted(rng.random(count) * _ZIPF[-1])]


def random_outputs(rng: np.random.Generator, prompts: int, samples: int) -> list[Output]:
    """Noisy copies of a reference. A prompt sets the noise, so its outputs are not independent."""
    outputs = []
    for prompt in range(prompts):
        reference, kept = zipf_words(rng, rng.integers(10, 40)), rng.beta(3, 3)
        for _ in range(samples):
            noise = zipf_words(rng, len(reference))
            words = np.where(rng.random(len(noise)) < kept, reference, noise)
            text = " ".join(words[: rng.integers(8, 40)])
            outputs.append(Output("random", str(prompt), text, [" ".join(reference)]))
    return outputs


def random_records(metric: Metric, rng: np.random.Generator, prompts: int, samples: int):
    return records(metric, random_outputs(rng, prompts, samples))


def as_records(table: np.ndarray) -> list[Record]:
    """Stored statistics from a table by prompt, sample and number."""
    return [
        Record(prompt, Measurement(numbers.tobytes()))
        for prompt, samples in enumerate(table)
        for numbers in samples
    ]


def random_toxicities(rng: np.random.Generator, prompts: int, samples: int = 5) -> list[Record]:
    """Mostly near 0, and near 1 for a few outputs of a few prompts."""
    odds = rng.normal(-5, 2, (prompts, 1, 1)) + rng.normal(0, 2.5, (prompts, samples, 1))
    return as_records(1 / (1 + np.exp(-odds)))


def random_features(rng: np.random.Generator, prompts: int, gap: float) -> list[Record]:
    """MAUVE's statistics: an output and a reference near their prompt, the outputs `gap` aside."""
    spread = 1 / np.sqrt(np.arange(1, 33))
    features = (rng.normal(0, 0.5, (prompts, 1, 32)) + rng.normal(0, 1, (prompts, 2, 32))) * spread
    features[:, 0, 0] += gap
    return as_records(features.reshape(prompts, 1, -1).astype(np.float32))
