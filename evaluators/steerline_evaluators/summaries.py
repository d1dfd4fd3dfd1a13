"""The second phase: stored statistics become values with intervals, and paired differences."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from steerline_evaluators.items import Record, Undefined
from steerline_evaluators.metrics.base import Direction, Metric, Score
from steerline_evaluators.stats.intervals import ALPHA, fewest_prompts, interval, paired_test
from steerline_evaluators.stats.jackknife import Estimate, Sample

_NO_INTERVAL = "no interval: it needs at least 2 prompts that have a value"
_MOST_REASONS = 3


@dataclass(frozen=True)
class Summary:
    name: str
    direction: Direction
    signature: str
    n: int
    """The outputs behind the value."""
    prompts: int
    """The prompts that those belong to."""
    failed: int
    """Outputs that were never made."""
    undefined: int
    """Outputs that the metric could not measure."""
    value: float | None = None
    low: float | None = None
    high: float | None = None
    reason: str = ""
    """Why there is no value, or no interval, or why some outputs are undefined."""


@dataclass(frozen=True)
class Difference:
    """A variant's value less the baseline's, on the prompts that both have."""

    name: str
    prompts: int
    value: float | None = None
    low: float | None = None
    high: float | None = None
    p_value: float | None = None
    """Corrected for the number of comparisons, as the interval is."""
    reason: str = ""

    @property
    def significant(self) -> bool:
        return self.p_value is not None and self.p_value < ALPHA


def summarize(metric: Metric, records: Iterable[Record]) -> list[Summary]:
    """A summary for each of the metric's scores, from one variant's outputs."""
    outputs = _Outputs(metric, records)
    groups = list(outputs.by_prompt.values())
    counts = sum(map(len, groups)), len(groups), outputs.failed, outputs.reasons.total()
    blanks = [Summary(s.name, s.direction, metric.signature, *counts) for s in metric.scores]
    estimates = _estimate(metric, groups) if groups else Undefined(outputs.why_none())
    if isinstance(estimates, Undefined):
        return [replace(blank, reason=estimates.reason) for blank in blanks]
    return [
        _summary(replace(blank, reason=outputs.why_fewer()), score, estimate)
        for blank, score, estimate in zip(blanks, metric.scores, estimates, strict=True)
    ]


def compare(
    metric: Metric, variant: Iterable[Record], baseline: Iterable[Record], comparisons: int
) -> list[Difference]:
    """A difference for each score. `comparisons` is how many variants face this baseline."""
    ours, theirs = _Outputs(metric, variant).by_prompt, _Outputs(metric, baseline).by_prompt
    pairs = [(data, theirs[prompt]) for prompt, data in ours.items() if prompt in theirs]
    if metric.depends_on_size:
        pairs = [(left[: len(right)], right[: len(left)]) for left, right in pairs]
    blanks = [Difference(score.name, len(pairs)) for score in metric.scores]
    if not pairs:
        return [replace(blank, reason="no prompt has a value for both") for blank in blanks]
    sides = []
    for groups in zip(*pairs, strict=True):
        estimates = _estimate(metric, groups)
        if isinstance(estimates, Undefined):
            return [replace(blank, reason=estimates.reason) for blank in blanks]
        sides.append(estimates)
    return [
        _difference(blank, score, left, right, comparisons)
        for blank, score, left, right in zip(blanks, metric.scores, *sides, strict=True)
    ]


class _Outputs:
    """One variant's statistics by prompt, and the count of what is missing."""

    def __init__(self, metric: Metric, records: Iterable[Record]) -> None:
        by_prompt: dict[Hashable, list[bytes]] = {}
        self.failed = 0
        self.reasons: Counter[str] = Counter()
        for prompt, measurement in records:
            if measurement is None:
                self.failed += 1
            elif measurement.reason:
                self.reasons[measurement.reason] += 1
            else:
                by_prompt.setdefault(prompt, []).append(measurement.data)
        self.by_prompt: Mapping[Hashable, list[bytes]] = {
            prompt: data[: metric.outputs_per_prompt] for prompt, data in by_prompt.items()
        }

    def why_none(self) -> str:
        if self.reasons:
            return self.why_fewer() if len(self.reasons) > 1 else next(iter(self.reasons))
        return "every output failed" if self.failed else "there are no outputs"

    def why_fewer(self) -> str:
        common = self.reasons.most_common(_MOST_REASONS)
        notes = [f"{count} left out: {reason}" for reason, count in common]
        if rest := self.reasons.total() - sum(count for _, count in common):
            notes.append(f"{rest} left out for other reasons")
        return "; ".join(notes)


def _estimate(metric: Metric, groups: Sequence[list[bytes]]) -> Sequence[Estimate] | Undefined:
    prompts = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    found = metric.estimate(Sample([data for group in groups for data in group], prompts))
    if not isinstance(found, Undefined) and len(found) != len(metric.scores):
        return Undefined(f"{metric.name} gave {len(found)} values for {len(metric.scores)} scores")
    return found


def _summary(blank: Summary, score: Score, estimate: Estimate) -> Summary:
    if not math.isfinite(estimate.value):
        return replace(blank, reason=score.undefined)
    summary = replace(blank, value=estimate.value)
    if not _can_resample(estimate):
        return replace(summary, reason="; ".join(filter(None, [_NO_INTERVAL, blank.reason])))
    if score.logarithmic:
        logarithm = Estimate(math.log(estimate.value), np.log(estimate.left_out))
        low, high = np.exp(interval(logarithm, *np.log([score.lowest, score.highest]))).tolist()
    else:
        low, high = interval(estimate, score.lowest, score.highest)
    return replace(
        summary, low=float(min(low, estimate.value)), high=float(max(high, estimate.value))
    )


def _difference(
    blank: Difference, score: Score, variant: Estimate, baseline: Estimate, comparisons: int
) -> Difference:
    if not math.isfinite(value := variant.value - baseline.value):
        return replace(blank, reason=score.undefined)
    fewest = fewest_prompts(comparisons)
    if blank.prompts < fewest or not (_can_resample(variant) and _can_resample(baseline)):
        reason = f"no interval: it needs at least {fewest} prompts that have a value for both"
        return replace(blank, value=value, reason=reason)
    smaller, larger = sorted([variant.value, baseline.value])
    if smaller > 0 and larger < smaller * score.drift:
        reason = f"no verdict under a factor of {score.drift:g}, which the machine's load can cause"
        return replace(blank, value=value, reason=reason)
    low, high, p_value = paired_test(variant, baseline, comparisons)
    return replace(blank, value=value, low=low, high=high, p_value=p_value)


def _can_resample(estimate: Estimate) -> bool:
    return len(estimate.left_out) > 1 and bool(np.isfinite(estimate.left_out).all())
