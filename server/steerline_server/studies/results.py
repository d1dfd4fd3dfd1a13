"""What a study's ratings say of its variants, and of the automatic metrics."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from steerline.errors import invalid
from steerline.v1.metrics_pb2 import DIRECTION_HIGHER, DIRECTION_NEITHER, Difference, Result
from steerline.v1.rubrics_pb2 import CRITERION_KIND_PREFERENCE, Criterion
from steerline.v1.studies_pb2 import Correlation, Majority, StudyResults, WinRate
from steerline.wording import unknown
from steerline_evaluators.stats import rated
from steerline_evaluators.stats.jackknife import Floats, Integers
from steerline_evaluators.stats.means import mean, means_by, of_pairs, pearson, spearman
from steerline_evaluators.stats.ratings import Statistic
from steerline_server.store.study_reports import Findings
from steerline_server.studies.agreement import prompt_numbers, to_message
from steerline_server.studies.sheets import Column

_MOST_LABELS = 101
_LEADS = {"a": 1.0, "b": -1.0, "both": 0.0, "neither": 0.0}

# By metric, an array with an entry for each output. NaN where it has no score.
_Metrics = Mapping[str, Floats]


class _Rated(NamedTuple):
    """One criterion's ratings. Each array has an entry for each."""

    values: Sequence[str]
    items: Integers
    prompts: Integers
    sides: Integers
    outputs: Integers
    """Of both sides, in two columns, as the variants are. −1 where there is none."""
    variants: Integers


def results(findings: Findings, baseline: str) -> StudyResults:
    design = findings.design
    names, baseline = list(design.variants), baseline or design.baseline
    if baseline and baseline not in names:
        raise invalid(f"baseline: {unknown('variant', baseline, names)}")
    found = StudyResults(baseline=baseline, simulated=design.simulated)
    if not names:
        return found
    table = _Table(findings)
    for criterion in design.criteria:
        column = findings.sheet.columns[criterion.name]
        ratings = table.rated(column)
        if criterion.kind == CRITERION_KIND_PREFERENCE:
            found.win_rates.extend(_win_rates(criterion.name, ratings, names, baseline))
            found.majorities.extend(_majorities(criterion.name, ratings, names))
            firsts, leads = means_by(ratings.items, np.array([_LEADS[v] for v in ratings.values]))
            a, b = ratings.outputs[firsts].T
            gaps = {metric: scores[a] - scores[b] for metric, scores in table.metrics.items()}
            found.correlations.extend(
                _correlations(criterion.name, leads, gaps, ratings.prompts[firsts], paired=True)
            )
            continue
        own = np.arange(len(ratings.sides)), ratings.sides
        outputs, variants = ratings.outputs[own], ratings.variants[own]
        for name, scores, bounds in _measures(criterion, column):
            by_variant = {
                variant: rated.by_output(outputs[ours], scores[ours], ratings.prompts[ours])
                for number, variant in enumerate(names)
                for ours in [variants == number]
            }
            blank = Result(name=name)
            blank.direction = DIRECTION_HIGHER if column.ordered else DIRECTION_NEITHER
            found.results.extend(_means(blank, by_variant, bounds, baseline, findings.failed))
            if column.ordered:
                firsts, means = means_by(outputs, scores)
                values = {metric: each[outputs[firsts]] for metric, each in table.metrics.items()}
                found.correlations.extend(
                    _correlations(name, means, values, ratings.prompts[firsts])
                )
    return found


class _Table:
    """A study's items as arrays."""

    def __init__(self, findings: Findings) -> None:
        items, prompts = findings.items, prompt_numbers(findings.sheet)
        self._numbers = {item.name: number for number, item in enumerate(items)}
        self._prompts = np.array([prompts[item.name] for item in items], np.int64)
        variants = {name: number for number, name in enumerate(findings.design.variants)}
        sides = [(variants.get(i.variant_a, -1), variants.get(i.variant_b, -1)) for i in items]
        self._variants = np.array(sides, np.int64).reshape(-1, 2)
        # An imported text is an output of its own.
        ids = [(i.output_a or -2 * n - 1, i.output_b or -2 * n - 2) for n, i in enumerate(items)]
        distinct, outputs = np.unique(np.array(ids, np.int64), return_inverse=True)
        self._outputs = outputs.reshape(-1, 2)
        self.metrics: _Metrics = {
            metric: np.array([scores.get(output, math.nan) for output in distinct.tolist()])
            for metric, scores in findings.metrics.items()
        }

    def rated(self, column: Column) -> _Rated:
        items = np.array([self._numbers[score.item] for score in column.scores], np.int64)
        sides = np.array([score.side == "b" for score in column.scores], np.int64)
        values = [score.value for score in column.scores]
        prompts, outputs = self._prompts[items], self._outputs[items]
        return _Rated(values, items, prompts, sides, outputs, self._variants[items])


def _measures(
    criterion: Criterion, column: Column
) -> Iterator[tuple[str, Floats, tuple[float, float]]]:
    """A scale's scores, or for each label whether it was given; each with its name and bounds."""
    values, points = [score.value for score in column.scores], [p.value for p in criterion.points]
    if column.ordered:
        ends = list(map(float, points)) or [-math.inf, math.inf]
        yield criterion.name, np.array(list(map(float, values))), (min(ends), max(ends))
        return
    counts = Counter(values)
    commonest = sorted(counts, key=lambda label: (-counts[label], label))[:_MOST_LABELS]
    for label in points or sorted(commonest):
        yield f"{criterion.name}={label}", np.array([v == label for v in values], float), (0, 1)


def _means(
    blank: Result,
    by_variant: Mapping[str, rated.Outputs],
    bounds: tuple[float, float],
    baseline: str,
    failed: Mapping[str, int],
) -> Iterator[Result]:
    for variant, outputs in by_variant.items():
        count, prompts = len(outputs.values), len(np.unique(outputs.prompts))
        value = mean(*outputs, *bounds) if count else Statistic(reason="it has no ratings yet")
        result = Result(
            variant=variant, output_count=count, prompt_count=prompts, **value._asdict()
        )
        result.MergeFrom(blank)
        result.failed_count = failed.get(variant, 0)
        if variant != baseline:
            contest = rated.difference(outputs, by_variant[baseline], len(by_variant) - 1)
            result.difference.CopyFrom(Difference(**contest.statistic._asdict(), **_test(contest)))
        yield result


def _win_rates(
    criterion: str, ratings: _Rated, names: Sequence[str], baseline: str
) -> Iterator[WinRate]:
    # The opponent is the baseline, or else the later name: never a matter of the rows' order.
    order = sorted(range(len(names)), key=lambda number: (names[number] == baseline, names[number]))
    met = {
        tuple(sorted(pair, key=order.index))
        for pair in np.unique(ratings.variants, axis=0).tolist()
        if min(pair) >= 0 and pair[0] != pair[1]
    }
    values = np.array(ratings.values)
    for ours, theirs in sorted(met, key=lambda pair: [order.index(side) for side in pair]):
        as_a, as_b = ((ratings.variants == p).all(1) for p in ([ours, theirs], [theirs, ours]))
        won = as_a & (values == "a") | as_b & (values == "b")
        lost = as_a & (values == "b") | as_b & (values == "a")
        kept, wins = as_a | as_b, (1.0 + won - lost) / 2
        pairs = rated.by_output(ratings.items[kept], wins[kept], ratings.prompts[kept])
        contest = rated.win_rate(pairs, len(met))
        yield WinRate(
            criterion=criterion,
            variant=names[ours],
            opponent=names[theirs],
            rate=to_message(contest.statistic),
            win_count=won.sum(),
            loss_count=lost.sum(),
            both_count=np.sum(values[kept] == "both"),
            neither_count=np.sum(values[kept] == "neither"),
            **_test(contest),
        )


def _majorities(criterion: str, ratings: _Rated, names: Sequence[str]) -> Iterator[Majority]:
    chosen = []
    for side in "ab":
        votes = np.array([value in (side, "both") for value in ratings.values], float)
        firsts, shares = means_by(ratings.items, votes)
        chosen.append(shares > 0.5)
    for number, name in enumerate(names):
        ours = np.equal(ratings.variants[firsts].T, number)
        counts = {"chosen_count": np.sum(ours & chosen), "pair_count": ours.sum()}
        yield Majority(criterion=criterion, variant=name, **counts)


def _correlations(
    criterion: str, ratings: Floats, metrics: _Metrics, prompts: Integers, *, paired: bool = False
) -> Iterator[Correlation]:
    for metric, values in metrics.items():
        known = np.isfinite(values)
        arguments = values[known], ratings[known], prompts[known]
        linear, ranked = (
            to_message(of_pairs(each, *arguments) if paired else each(*arguments))
            for each in (pearson, spearman)
        )
        yield Correlation(
            criterion=criterion, metric=metric, pearson=linear, spearman=ranked, count=known.sum()
        )


def _test(contest: rated.Contest) -> dict[str, Any]:
    fields = "prompt_count", "p_value", "significant"
    return {field: getattr(contest, field) for field in fields}
