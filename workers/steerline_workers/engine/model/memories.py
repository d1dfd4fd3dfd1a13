"""A second input that a row attends to through a controller's inserted layers.

Its keys and values take slots of their own. A pass with no such row runs none of this.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np
from torch import Tensor, nn

from steerline_workers.engine.model.cache import Pool
from steerline_workers.engine.model.feeds import Feed, Recall
from steerline_workers.engine.model.inserts import (
    Change,
    Conditioner,
    GuidanceLayers,
    Inserts,
    Remembered,
    blocks_of,
    self_attention_ends,
)
from steerline_workers.engine.model.lookup import Lookup, slot_table
from steerline_workers.engine.model.slots import Slots
from steerline_workers.engine.transfers import upload

if TYPE_CHECKING:
    from steerline_workers.engine.model.model import Model


def changes_for(
    model: "Model", feeds: Sequence[Feed], plain_before: int
) -> Iterator[tuple[nn.Module, Change]]:
    """For a pass that reads some plain tokens, and then the feeds' in this order."""
    by_layers: defaultdict[Inserts, list[tuple[int, Feed, Recall]]] = defaultdict(list)
    count = plain_before
    for feed in feeds:
        if feed.recall:
            by_layers[feed.recall.layers].append((count, feed, feed.recall))
        count += len(feed.tokens)
    for layers, own in by_layers.items():
        readers, decoder = _Readers(model, own, count), model.family.decoder
        if isinstance(layers, Conditioner):
            yield blocks_of(decoder)[layers.after - 1], partial(readers.conditioned, layers)
        elif isinstance(layers, GuidanceLayers):
            for index, end in enumerate(self_attention_ends(decoder)):
                yield end, partial(readers.guided, layers, index)


def store_guidance(
    model: "Model", layers: Inserts, source: Tensor, guidance: Tensor, slots: Slots
) -> Tensor:
    """From the encoder's two outputs, caches the guidance and gives the source's last states."""
    assert isinstance(layers, GuidanceLayers)
    states, places = layers.guidance_top.encode(guidance[None])[0], upload(slots, model.device)
    pools = zip(model.cache.keys, model.cache.values, strict=True)
    for attention, pair in zip(layers.attentions, pools, strict=True):
        _write(pair, places, attention.remember(states))
    return layers.source_top.encode(source[None])[0]


class _Tokens:
    """Some of a pass's tokens, each with a slot."""

    def __init__(self) -> None:
        self.places: list[int] = []
        self.slots: list[Slots] = []

    def add(self, first: int, slots: Slots) -> None:
        self.places += range(first, first + len(slots))
        self.slots.append(slots)


class _Readers:
    """The tokens of a pass that one controller's layers act on."""

    def __init__(
        self, model: "Model", feeds: Sequence[tuple[int, Feed, Recall]], count: int
    ) -> None:
        self._model, self._text, self._content = model, _Tokens(), _Tokens()
        self._seeing: list[tuple[Recall, Slots]] = []
        """For each token that is changed, its text up to itself."""
        places = []
        for first, feed, recall in feeds:
            start = len(feed.slots) - len(feed.tokens)
            (self._content if recall.is_content else self._text).add(first, feed.slots[start:])
            changed = range(max(recall.start, start), len(feed.slots))
            for position in () if recall.is_content else changed:
                places.append(first + position - start)
                self._seeing.append((recall, feed.slots[recall.skipped : position + 1]))
        self._places = None if len(places) == count else upload(places, model.device)

    def conditioned(self, layers: Conditioner, states: Tensor) -> Tensor:
        pools, block = self._model.cache.inserted, layers.block
        for tokens, remember in (
            (self._content, layers.remember_content),
            (self._text, block.remember),
        ):
            if tokens.places:
                slots = upload(np.concatenate(tokens.slots), states.device)
                own = states[0].index_select(0, upload(tokens.places, states.device))
                _write(pools, slots, remember(own))
        if not self._seeing:
            return states
        table = slot_table([np.concatenate((recall.slots, own)) for recall, own in self._seeing])
        biases = np.zeros(table.shape, np.float32)
        for line, (recall, _) in zip(biases, self._seeing, strict=True):
            line[: len(recall.biases)] = recall.biases
        lookup = self._look_up(table, pools[0])
        lookup.add_bias(upload(biases, states.device, np.float32)[:, None])
        return self._changed(states, lambda own: block(own, partial(_attend, lookup, *pools)))

    def guided(self, layers: GuidanceLayers, layer: int, states: Tensor) -> Tensor:
        cache = self._model.cache
        attend = partial(_attend, self._guidance, cache.keys[layer], cache.values[layer])
        return self._changed(states, lambda own: own + layers.attentions[layer](own, attend))

    @cached_property
    def _guidance(self) -> Lookup:
        table = slot_table([recall.slots for recall, _ in self._seeing])
        return self._look_up(table, self._model.cache.keys[0])

    def _look_up(self, table: Slots, pool: Pool) -> Lookup:
        return self._model.lookup_type(upload(table, pool.device, np.int32), pool.heads, pool)

    def _changed(self, states: Tensor, change: Change) -> Tensor:
        if self._places is None:
            return change(states[0])[None]
        own = change(states[0].index_select(0, self._places))
        return states.index_copy(1, self._places, own[None])


def _attend(lookup: Lookup, keys: Pool, values: Pool, queries: Tensor) -> Tensor:
    return lookup.attend(keys, values, queries, keys.size**-0.5)


def _write(pools: Sequence[Pool], slots: Tensor, remembered: Remembered) -> None:
    for pool, vectors in zip(pools, remembered, strict=True):
        pool.write(slots, vectors)
