"""What a forward pass is asked to read."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

from torch import Tensor

from steerline_workers.engine.model.adapters import Adapter, adapted
from steerline_workers.engine.model.inserts import Inserts
from steerline_workers.engine.model.slots import NO_SLOTS, Slots


class Recall(NamedTuple):
    """How a sequence attends to its memory."""

    layers: Inserts
    slots: Slots
    biases: Sequence[float] = ()
    """Added to the score of each slot."""
    start: int = 0
    """The first position whose state the layers change."""
    skipped: int = 0
    """Positions that hold a prefix, for which the layers have no keys."""
    is_content: bool = False
    """Whether the sequence is itself to be remembered."""


class Feed(NamedTuple):
    """Tokens to read at the end of a sequence, whose earlier tokens an earlier pass has read."""

    tokens: Sequence[int]
    slots: Slots
    """The whole sequence's, ending with those for `tokens`."""
    source: Slots = NO_SLOTS
    """What an encoder-decoder model's cross-attention sees."""
    keeps_states: bool = False
    adapters: Sequence[Adapter] = ()
    recall: Recall | None = None


def adapted_for(feeds: Sequence[Feed], plain_before: int = 0) -> AbstractContextManager[None]:
    """For a pass that reads some plain tokens, and then the feeds' in this order."""
    adapters = [()] * bool(plain_before) + [feed.adapters for feed in feeds]
    return adapted(adapters, [plain_before] * bool(plain_before) + [len(f.tokens) for f in feeds])


class Branches(NamedTuple):
    """One request's next rows. Each adds a token to one of several pasts."""

    pasts: Sequence[Slots]
    """Joined, these hold the slots of one past after another."""
    length: int
    """That of each past."""
    slots: Sequence[int]
    """For each row's new token."""
    guesses: range
    """Where the rows lie in `Guesses.parents` and `Guesses.tokens`."""
    source: Slots
    are_trials: bool
    """Trials have the same parent, and keep their hidden states."""


class Guesses(NamedTuple):
    """Rows to read that only the device knows yet."""

    branches: Sequence[Branches]
    parents: Tensor
    """Which of its request's pasts each row continues."""
    tokens: Tensor
