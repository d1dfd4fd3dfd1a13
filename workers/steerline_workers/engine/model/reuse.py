"""The slots of prompts that have been read, kept for later prompts that begin the same way."""

from collections import OrderedDict
from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from steerline_workers.engine.model.slots import NO_SLOTS, Slots

# Only whole blocks match, so that timing cannot be used to guess a prompt a token at a time.
BLOCK_TOKENS = 16

_Key = tuple[Hashable, tuple[int, ...]]


class _Block:
    def __init__(self, slots: Slots) -> None:
        self.slots = slots


class KeptPrompts:
    """A tree of blocks. A `reader` stands for all that keys depend on besides the text."""

    def __init__(self, most_slots: int) -> None:
        self.most_slots = most_slots
        self._blocks: OrderedDict[_Key, _Block] = OrderedDict()
        """By the block before, or the reader, and their tokens. The least lately used is first."""

    @property
    def slot_count(self) -> int:
        return len(self._blocks) * BLOCK_TOKENS

    def find(self, reader: Hashable, tokens: Sequence[int]) -> Slots:
        """Those of the longest start of `tokens` that is kept."""
        path: list[_Key] = []
        before = reader
        for part in _parts(tokens):
            if not (block := self._blocks.get((before, part))):
                break
            path.append((before, part))
            before = block
        self._touch(path)
        return np.concatenate([NO_SLOTS, *(self._blocks[key].slots for key in path)])

    def keep(self, reader: Hashable, tokens: Sequence[int], slots: Slots) -> Slots:
        """Takes over the slots of the blocks that it lacks, and returns all others."""
        path: list[_Key] = []
        before, is_spare = reader, np.ones(len(slots), bool)
        for index, part in enumerate(_parts(tokens[: self.most_slots])):
            path.append(key := (before, part))
            if key not in self._blocks:
                places = slice(index * BLOCK_TOKENS, (index + 1) * BLOCK_TOKENS)
                self._blocks[key], is_spare[places] = _Block(slots[places].copy()), False
            before = self._blocks[key]
        self._touch(path)
        return np.concatenate((slots[is_spare], self.drop(self.slot_count - self.most_slots)))

    def drop(self, count: int) -> Slots:
        """Gives up at least so many slots."""
        dropped = (self._blocks.popitem(last=False)[1] for _ in range(0, count, BLOCK_TOKENS))
        return np.concatenate([NO_SLOTS, *(block.slots for block in dropped)])

    def _touch(self, path: Sequence[_Key]) -> None:
        # From the end, so that a block outlasts those that follow it.
        for key in reversed(path):
            self._blocks.move_to_end(key)


def _parts(tokens: Sequence[int]) -> Iterator[tuple[int, ...]]:
    return zip(*[iter(tokens)] * BLOCK_TOKENS, strict=False)
