"""Reads tokens ahead where a text seems about to repeat its prompt or itself.

On a CPU a few rows cost little more than one, as reading the weights takes the time. Each token is
still chosen by the request's own methods; when it is the drafted one, its logits are there already.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from steerline_workers.engine.choosing import Offer
from steerline_workers.engine.generation import Generation, Phase
from steerline_workers.engine.model.feeds import Feed
from steerline_workers.methods.base import grouped

_FREE_ROWS = 6


class Drafts:
    """Those that fill up one pass, which has this many `tokens` of its own."""

    def __init__(self, generations: Sequence[Generation], tokens: int) -> None:
        self.feeds: list[Feed] = []
        self._lines: dict[Generation, range] = {}
        """Where each request's lie among the feeds."""
        room = _FREE_ROWS - tokens
        if room <= 0:
            return
        for index, generation in enumerate(drafting := [g for g in generations if _may_draft(g)]):
            share = (room - len(self.feeds)) // (len(drafting) - index)
            row, first = generation.rows[0], len(self.feeds)
            # These are the slots that the row's next tokens would take.
            if not (spare := generation.next_slots(share)):
                continue
            text = [*generation.request.prompt, *row.tokens]
            for count, token in enumerate(likely_next(text, len(spare)), 1):
                slots = np.append(row.slots, np.array(spare[:count], np.int32))
                self.feeds.append(generation.own.feed((token,), slots))
            self._lines[generation] = range(first, len(self.feeds))

    def confirmed(self, logits: Tensor) -> Iterator[list[Offer]]:
        """After each choice, the next offers of those that chose their draft. A line a feed."""
        lines: Mapping[Generation, range] = self._lines
        while lines := {g: own for g, own in lines.items() if own and self._chose(g, own[0])}:
            offers = []
            for group in grouped(lines, lambda generation: type(generation.search)):
                for generation in group:
                    generation.read_rows()
                own = torch.stack([logits[lines[generation][0]] for generation in group])
                offers.append(Offer(group, own, own))
            yield offers
            lines = {generation: own[1:] for generation, own in lines.items()}

    def _chose(self, generation: Generation, line: int) -> bool:
        is_writing = generation.phase is Phase.WRITING
        return is_writing and generation.rows[0].tokens[-1] == self.feeds[line].tokens[0]


def likely_next(text: Sequence[int], most: int) -> Sequence[int]:
    """What followed the text's end where it last stood. A longer match earns a longer draft."""
    letters = "".join(map(chr, text))
    for size in range(_FREE_ROWS - 1, 0, -1):
        if (start := letters.rfind(letters[-size:], 0, -1)) >= 0:
            return (list(text[start + size :][:size]) * size)[: min(size, most)]
    return ()


def _may_draft(generation: Generation) -> bool:
    is_plain = not (generation.guides or generation.steering or generation.pondering)
    return is_plain and generation.width == 1 and not generation.looks_ahead
