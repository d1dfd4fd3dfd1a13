"""From logits to next tokens: each request's controls, then each search on all of its rows."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import accumulate, pairwise
from typing import Any, TypeVar

from torch import Tensor

from steerline.errors import invalid
from steerline_workers.engine.generation import Generation
from steerline_workers.engine.rows import Candidate
from steerline_workers.methods.base import Group, LookAheadSearch, Stage

T = TypeVar("T")


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> Iterable[list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups.values()


def spans(generations: Sequence[Generation]) -> list[slice]:
    """Where each request's rows lie among all of theirs."""
    ends = accumulate((len(generation.rows) for generation in generations), initial=0)
    return [slice(*pair) for pair in pairwise(ends)]


def choose_tokens(generations: Sequence[Generation], logits: Tensor, steered: Tensor) -> None:
    """Advances requests that use one search. `steered` is `logits` where nothing steered them."""
    places = spans(generations)
    try:
        candidates = _propose(generations, logits, steered, strict=True)
    except Exception as error:
        if len(generations) == 1:
            generations[0].fail(error)
            return
        # Alone, only the request at fault fails.
        for generation, span in zip(generations, places, strict=True):
            choose_tokens([generation], logits[span], steered[span])
        return
    for generation, span in zip(generations, places, strict=True):
        try:
            options = candidates[span]
            if not all(options):
                relaxed = _propose([generation], logits[span], steered[span], strict=False)
                options = [own or other for own, other in zip(options, relaxed, strict=True)]
            if not all(options):
                raise invalid("methods: together they allow no token to come next")
            generation.advance(options)
        except Exception as error:
            generation.fail(error)


def keep_best_trials(generations: Sequence[Generation]) -> list[int]:
    """For requests that use one look-ahead search: which trial each one keeps."""
    group = _group(generations)
    search: LookAheadSearch[Any] = group.methods[0]
    try:
        cosines = generations[0].model.cosines_with_past([row.slots for row in group.rows])
        values = search.rate(group, cosines).flatten().tolist()
    except Exception as error:
        if len(generations) > 1:
            return [keep_best_trials([generation])[0] for generation in generations]
        generations[0].fail(error)
        return [0]
    best = [values[span].index(max(values[span])) for span in spans(generations)]
    for generation, index in zip(generations, best, strict=True):
        try:
            generation.keep_trial(index)
        except Exception as error:
            generation.fail(error)
    return best


def _propose(
    generations: Sequence[Generation], logits: Tensor, steered: Tensor, *, strict: bool
) -> list[list[Candidate]]:
    search = generations[0].search
    log_probs = logits.log_softmax(1)
    scores = steered
    if search.scores_are_log_probs:
        scores = log_probs if steered is logits else steered.log_softmax(1)
    if any(generation.scoring for generation in generations):
        scores = scores.clone()
        for generation, span in zip(generations, spans(generations), strict=True):
            for control in generation.scoring:
                if strict or control.stage not in (Stage.CUT, Stage.FILTER):
                    control.adjust(generation.rows, scores[span])
    values, tokens = search.propose(_group(generations), scores)
    columns = zip(
        tokens.tolist(), values.tolist(), log_probs.gather(1, tokens).tolist(), strict=True
    )
    return [
        [Candidate(*each) for each in zip(*row, strict=True) if each[1] > -math.inf]
        for row in columns
    ]


def _group(generations: Sequence[Generation]) -> Group[Any]:
    rows = [row for generation in generations for row in generation.rows]
    return Group(rows, [generation.search for generation in generations for _ in generation.rows])
