"""The ways in which models read one request's text: its own, and those of its guides."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from steerline_workers.engine.model.adapters import Adapter
from steerline_workers.engine.model.feeds import Feed, Recall
from steerline_workers.engine.model.inserts import Inserts
from steerline_workers.engine.model.model import Model
from steerline_workers.engine.model.slots import NO_SLOTS, Slots


class Memory(NamedTuple):
    """A second input, which the text attends to through a controller's own layers."""

    layers: Inserts
    texts: Sequence[Sequence[int]]
    """An encoder reads its one whole. A decoder reads each apart, and forgets its first token."""
    biases: Sequence[float] = ()
    """On a decoder, added to the scores of each text."""


class View(NamedTuple):
    """A model under some controllers."""

    model: Model
    prefixes: tuple[Tensor, ...] = ()
    """Each is [keys or values, layers, key heads, slots, head size]."""
    adapters: tuple[Adapter, ...] = ()
    code: str = ""
    """Goes before the prompt."""
    source_end: int | None = None
    """Goes after the prompt, which the text then answers and does not continue."""
    lead: str = ""
    """What an encoder's decoder has written before the text."""
    memory: Memory | None = None


@dataclass(frozen=True)
class _Reader:
    """Equal ones give the same text the same keys and values."""

    owner: str
    keeps_states: bool
    adapters: tuple[Adapter, ...]
    prefix_addresses: tuple[int, ...]
    prefixes: tuple[Tensor, ...] = field(compare=False)
    """Held, so that no other prefix can come to have their addresses."""


class Track:
    """A view's tokens before the new text, and its slots: for a prefix, those tokens, the text."""

    def __init__(self, view: View, prompt: Sequence[int]) -> None:
        self.view, self.model = view, view.model
        vocabulary = view.model.vocabulary
        code = vocabulary.plain(view.code) if view.code else []
        tokens = [*code, *prompt, *([] if view.source_end is None else [view.source_end])]
        self.source_tokens, self.opening = [], tokens
        if view.model.has_encoder and vocabulary.decoder_start is not None:
            self.source_tokens, self.opening = tokens, [vocabulary.decoder_start]
            if view.lead:
                self.opening += [*vocabulary.forced_first, *vocabulary.plain(view.lead)]
        self.first_of_text = len(code) if self.opening[len(code) :] == prompt else len(self.opening)
        """Where in the opening the text begins that the new tokens continue."""
        self.prefix_length = sum(prefix.shape[3] for prefix in view.prefixes)
        self.length = self.prefix_length + len(self.opening)
        self.unread = len(self.opening)
        self.reusable = 0 if view.model.has_encoder or view.memory else len(self.opening) - 1
        """How much of the opening need not be read if another request has read it."""
        self.keeps_states = False
        self.owns_source = True
        self.slots = self.source = self.memory = NO_SLOTS
        self._recall: Recall | None = None
        self._unread_content: list[Feed] = []

    def fill(self, owner: str) -> int:
        """Copies in any prefixes and what is kept of the opening. Returns the tokens saved."""
        cache = self.model.cache
        if prefixes := self.view.prefixes:
            cache.fill(self.slots[: self.prefix_length], torch.cat(prefixes, 3))
        found = cache.kept.find(self._reader(owner), self.opening[: self.reusable])
        if len(found):
            own = self.slots[self.prefix_length :][: len(found)]
            cache.copy(found, own, with_states=self.keeps_states)
            self.unread -= len(found)
        return len(found)

    def offer(self, owner: str) -> None:
        """At its end, leaves the slots of its opening to the cache, if that wants them."""
        prefix, rest = np.split(self.slots, [self.prefix_length])
        spare = self.model.cache.kept.keep(self._reader(owner), self.opening[: self.reusable], rest)
        self.slots = np.concatenate((prefix, spare))

    def _reader(self, owner: str) -> _Reader:
        view = self.view
        addresses = tuple(prefix.data_ptr() for prefix in view.prefixes)
        return _Reader(owner, self.keeps_states, view.adapters, addresses, view.prefixes)

    def admit_memory(self, memory: Memory, slots: Slots) -> None:
        self.memory, self._recall = slots, Recall(memory.layers, slots)
        if self.model.has_encoder:
            return
        parts = np.split(slots, np.cumsum([len(text) for text in memory.texts[:-1]], dtype=int))
        content = self._recall._replace(is_content=True)
        self._unread_content = [
            Feed(text, part, adapters=self.view.adapters, recall=content)
            for text, part in zip(memory.texts, parts, strict=True)
        ]
        biases = np.repeat(memory.biases, [len(part) - 1 for part in parts]).tolist()
        seen = np.concatenate([part[1:] for part in parts])
        self._recall = Recall(memory.layers, seen, biases, self.length - 1, self.prefix_length)

    def read_content(self) -> list[Feed]:
        """A decoder's memory, the first time. It rides in a pass with the prompt."""
        feeds, self._unread_content = self._unread_content, []
        return feeds

    def read_opening(self, left: int) -> Feed:
        """All but the last `left` of the tokens that are unread."""
        tokens, self.unread = self.opening[-self.unread : len(self.opening) - left], left
        return self.feed(tokens, self.slots[: self.length - left])

    def feed(self, tokens: Sequence[int], slots: Slots) -> Feed:
        return Feed(tokens, slots, self.source, self.keeps_states, self.view.adapters, self._recall)


class Guide(Track):
    """Reads the same rows as a request's own track, in slots that mirror its slots."""

    states: Tensor
    """After the last token of each of the request's rows."""
    horizon: float = math.inf
    """It stops reading once the text has this many tokens."""

    def __init__(self, view: View, prompt: Sequence[int], *, scores_prompt: bool = False) -> None:
        super().__init__(view, prompt)
        self.owns_source = False
        self._first_scored = max(self.first_of_text, 1) if scores_prompt else len(self.opening)
        self.scored = len(self.opening) - self._first_scored
        """How many of the prompt's tokens `prompt_log_prob` covers."""
        self.reusable = min(self.reusable, self._first_scored - 1)
        self.prompt_log_prob = torch.zeros((), device=view.model.device)

    def mirrored(self, feed: Feed, own: Track) -> Feed:
        places = own.slots.searchsorted(feed.slots[own.length :]) + (self.length - own.length)
        return self.feed(
            feed.tokens, np.concatenate((self.slots[: self.length], self.slots[places]))
        )

    def to_score(self, feed: Feed) -> tuple[range, Sequence[int]]:
        """Which tokens of a feed are followed by a scored one, counted from its end, and those."""
        end = len(feed.slots) - self.prefix_length
        start = max(end - len(feed.tokens) + 1, self._first_scored)
        targets = self.opening[start : end + 1]
        return range(start - end, start - end + len(targets)), targets
