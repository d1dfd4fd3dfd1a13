"""Runs many requests' controls on their scores, each request's in order."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import zip_longest
from typing import Any

from torch import Tensor

from steerline_workers.engine.edits import Edits
from steerline_workers.engine.generation import Generation
from steerline_workers.engine.rows import Row
from steerline_workers.engine.transfers import upload
from steerline_workers.methods.base import (
    Control,
    EditingControl,
    Group,
    GroupControl,
    Stage,
    spans_of,
)


def controlled(
    generations: Sequence[Generation],
    rows: Sequence[Sequence[Row]],
    scores: Tensor,
    winners: Tensor | None,
    *,
    strict: bool,
) -> Tensor:
    """The scores after the controls. Unless `strict`, cuts and filters are left out.

    With `winners`, each request's scores are its best trial's, and its row is any trial.
    """
    controls = [_controls(generation, strict) for generation in generations]
    if not any(controls):
        return scores
    if winners is None or not any(control.reads_text for each in controls for control in each):
        return _run(controls, rows, scores.clone())
    # Only the device knows the winners yet, so each trial gets a copy, as if it had won.
    rows = [generation.tried_rows() for generation in generations]
    owners = [index for index, trials in enumerate(rows) for _ in trials]
    copies = _run(controls, rows, scores.index_select(0, upload(owners, scores.device)))
    starts = [span.start for span in spans_of(map(len, rows))]
    return copies.index_select(0, upload(starts, scores.device) + winners)


def _controls(generation: Generation, strict: bool) -> Sequence[Control[Any]]:
    if generation.trials and not generation.tokens_left:
        return ()
    if strict:
        return generation.scoring
    return [each for each in generation.scoring if each.stage not in (Stage.CUT, Stage.FILTER)]


def _run(
    controls: Sequence[Sequence[Control[Any]]], rows: Sequence[Sequence[Row]], scores: Tensor
) -> Tensor:
    spans = spans_of(map(len, rows))
    # Every request's first control, then every request's second, and so on.
    for turn in zip_longest(*controls):
        edits = Edits()
        alike: defaultdict[Hashable, list[tuple[int, Row, Any]]] = defaultdict(list)
        for control, own, span in zip(turn, rows, spans, strict=True):
            if isinstance(control, EditingControl):
                for line, row in enumerate(own, span.start):
                    edits.line = line
                    control.edit(row, edits)
            elif isinstance(control, GroupControl):
                entries = ((line, row, control) for line, row in enumerate(own, span.start))
                alike[type(control), control.batch_key] += entries
            elif control:
                control.adjust(own, scores[span])
        edits.apply(scores)
        for members in alike.values():
            scores = _adjust_group(members, scores)
    return scores


def _adjust_group(members: Sequence[tuple[int, Row, GroupControl[Any]]], scores: Tensor) -> Tensor:
    lines, rows, methods = zip(*members, strict=True)
    adjust, group = methods[0].adjust_group, Group(rows, methods)
    if len(lines) == len(scores):
        adjusted: Tensor = adjust(group, scores)
        return adjusted
    places = upload(lines, scores.device)
    return scores.index_copy_(0, places, adjust(group, scores.index_select(0, places)))
