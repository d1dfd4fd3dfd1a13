"""A look-ahead search's trials: candidates that the model reads before one of them is kept."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from steerline_workers.engine.generation import Generation
from steerline_workers.engine.model.cache import PADDING_SLOT
from steerline_workers.engine.transfers import upload
from steerline_workers.methods.base import Group, LookAheadSearch

T = TypeVar("T")


def with_winners(
    generations: Sequence[Generation],
) -> Iterator[tuple[Sequence[Generation], Tensor | None]]:
    """For requests that use one search: those that go on, and each one's best trial, if any."""
    try:
        winners = _best_trials(generations) if generations[0].looks_ahead else None
    except Exception as error:
        if len(generations) == 1:
            generations[0].fail(error)
            return
    else:
        yield generations, winners
        return
    # Alone, only the request at fault fails.
    for generation in generations:
        yield from with_winners([generation])


def padded(lines: Sequence[Sequence[T]], padding: T) -> list[Sequence[T]]:
    most = max(map(len, lines))
    return [
        each if len(each) == most else [*each, *[padding] * (most - len(each))] for each in lines
    ]


def _best_trials(generations: Sequence[Generation]) -> Tensor:
    """0 for a request that has only read its prompt."""
    model = generations[0].model
    if not any(generation.trials for generation in generations):
        return torch.zeros(len(generations), dtype=torch.long, device=model.device)
    group: Group[LookAheadSearch[Any]] = Group(
        [generation.rows[0] for generation in generations],
        [generation.search for generation in generations],  # type: ignore[misc]
    )
    proposed = padded([[trial.score for trial in g.trials] for g in generations], -math.inf)
    scores = upload(proposed, model.device, np.float32)
    slots = padded([generation.trial_slots for generation in generations], PADDING_SLOT)
    cosines = model.cosines(slots, [g.rows[0].slots[g.own.prefix_length :] for g in generations])
    values = group.methods[0].rate(group, scores, cosines)
    return values.masked_fill(scores.isneginf(), -math.inf).argmax(1)
