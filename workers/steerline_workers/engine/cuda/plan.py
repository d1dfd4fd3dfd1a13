"""A forward pass as one array of integers, so that one copy and one graph launch run it.

The array starts with a line of `Column`s for each token, and goes on with lists of slots.
"""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from steerline_workers.engine.model.feeds import Branches, Feed
from steerline_workers.engine.model.slots import Slots


class Column(IntEnum):
    TOKEN = 0
    POSITION = 1
    SLOT = 2
    GUESS = 3
    """For a guessed row, where its parent and token lie."""
    TILE = 4
    """How many tokens from this one on read the same past together; 0 if an earlier one leads."""
    RUN = 5
    """The first token of this pass that this one sees."""
    START = 6
    """Where the array lists the slots of the token's past. Their number follows."""
    LENGTH = 7
    SOURCE_START = 8
    SOURCE_LENGTH = 9


class Plan:
    """Guessed rows come first. Their tokens are 0, and their pasts their request's first."""

    def __init__(self, feeds: Sequence[Feed], branches: Sequence[Branches]) -> None:
        self._tokens: list[int] = []
        self._slots: list[int] = []
        self._lists: list[Slots] = []
        self._listed = 0
        self._runs: list[int] = []
        for each in branches:
            self._tokens += [0] * len(each.slots)
            self._slots += each.slots
            self._add_run(len(each.slots), each.pasts, each.length, each.source)
            self._runs += each.guesses.start, False, each.are_trials
        self.guessed = len(self._tokens)
        self.ends = []
        """Where each feed's last token lies."""
        for feed in feeds:
            count = len(feed.tokens)
            self._tokens += feed.tokens
            self._slots += feed.slots[-count:].tolist()
            self._add_run(count, (feed.slots[:-count],), len(feed.slots) - count, feed.source)
            self._runs += 0, True, True
            self.ends.append(len(self._tokens) - 1)
        self.count = len(self._tokens)

    def array(self, lines: int, tile: int) -> NDArray[np.int32]:
        """With empty lines up to `lines`."""
        runs = np.array(self._runs, np.int32).reshape(-1, 8)
        sizes, index = runs[:, 0], np.arange(self.count)
        size, start, length, source_start, source_length, guess, is_text, shares = runs.repeat(
            sizes, 0
        ).T
        offset = index - (sizes.cumsum() - sizes).repeat(sizes)
        before = offset * is_text
        leads = np.minimum(size - offset, tile) * (offset % tile == 0)
        table = np.zeros((lines, len(Column)), np.int32)
        table[: self.count].T[:] = (
            self._tokens, length + before, self._slots, guess + offset, np.where(shares, leads, 1),
            index - before, start + table.size, length, source_start + table.size, source_length,
        )  # fmt: skip
        return np.concatenate((table.ravel(), *self._lists))

    def _add_run(self, count: int, pasts: Sequence[Slots], length: int, source: Slots) -> None:
        source_start = self._listed + len(pasts[0]) * len(pasts)
        self._runs += count, self._listed, length, source_start, len(source)
        self._lists += pasts
        if len(source):
            self._lists.append(source)
        self._listed = source_start + len(source)
