"""Turns a sheet of ratings into the report on its raters' agreement."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from steerline.v1 import agreement_pb2 as pb
from steerline_evaluators.stats import raters
from steerline_evaluators.stats.agreement import agreement
from steerline_evaluators.stats.jackknife import Integers
from steerline_evaluators.stats.ratings import Ratings, Statistic
from steerline_server.studies.sheets import Column, Sheet

_MOST_DISPUTES = 20
_MOST_BARS = 101


def report(sheet: Sheet) -> pb.AgreementReport:
    prompts = prompt_numbers(sheet)
    found = (_agreement(name, column, prompts) for name, column in sheet.columns.items())
    return pb.AgreementReport(criteria=found)


def prompt_numbers(sheet: Sheet) -> dict[str, int]:
    """By item. One with no prompt has a number of its own."""
    keys = [(prompt, "" if prompt else item) for item, prompt in sheet.prompts.items()]
    numbers = {key: number for number, key in enumerate(sorted(set(keys)))}
    return dict(zip(sheet.prompts, map(numbers.__getitem__, keys), strict=True))


def to_message(statistic: Statistic) -> pb.Statistic:
    return pb.Statistic(**statistic._asdict())


def _agreement(name: str, column: Column, prompts: Mapping[str, int]) -> pb.Agreement:
    scores = column.scores
    rater_names, rater_numbers = _numbered([score.rater for score in scores])
    values, codes = _numbered([score.value for score in scores])
    points = np.array(list(map(float, values)) if column.ordered else range(len(values)), float)
    items = _numbered([score.side + " " + score.item for score in scores])[1]
    # In one order, so that even the rounding of sums is the same whatever the table's own.
    order = np.lexsort((rater_numbers, items))
    ratings = Ratings(
        items=items[order],
        raters=rater_numbers[order],
        scores=points[codes[order]],
        prompts=np.array([prompts[score.item] for score in scores], np.int64)[order],
        ordered=column.ordered,
    )
    fields: dict[str, Any] = {
        field: to_message(value) if isinstance(value, Statistic) else value
        for field, value in agreement(ratings)._asdict().items()
    }
    found = pb.Agreement(
        criterion=name, rating_count=len(scores), missing_count=len(column.missing), **fields
    )
    counts = np.bincount(codes)
    for code in np.argsort(points) if len(values) <= _MOST_BARS else ():
        found.histogram.add(score=values[code], count=counts[code])
    for rater, count, bias, alike in raters.standings(ratings):
        statistics = {"bias": to_message(bias), "agreement": to_message(alike)}
        found.raters.add(rater=rater_names[rater], rating_count=count, **statistics)
    for spread, indices in raters.disputes(ratings, _MOST_DISPUTES):
        ours = [scores[index] for index in order[indices]]
        first, given = ours[0], {score.rater: score.value for score in ours}
        found.disputes.add(item=first.item, side=first.side or None, spread=spread, scores=given)
    return found


def _numbered(names: Sequence[str]) -> tuple[list[str], Integers]:
    """Sorted, so that the order of a table's rows changes nothing."""
    distinct = sorted(set(names))
    numbers = {name: number for number, name in enumerate(distinct)}
    return distinct, np.fromiter(map(numbers.__getitem__, names), np.int64)
