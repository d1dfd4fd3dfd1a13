"""A loaded model: reads tokens into its cache, and turns hidden states into logits."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from itertools import accumulate

import torch
from torch import Tensor
from torch.nn.functional import normalize

from steerline_workers.engine.model.attention import DecoderBatch, EncoderBatch, Feed
from steerline_workers.engine.model.cache import Cache, Slots
from steerline_workers.engine.model.families import EncoderDecoder, Family
from steerline_workers.engine.model.linear import PackedLinear
from steerline_workers.engine.model.lookup import look_up
from steerline_workers.engine.model.vocabulary import Vocabulary


@dataclass(eq=False)
class Model:
    name: str
    architecture: str
    precision: str
    device: torch.device
    vocabulary: Vocabulary
    family: Family
    output_layer: PackedLinear
    """Gives logits for whole blocks of ids, with -inf for those past the vocabulary."""
    cache: Cache

    @property
    def has_encoder(self) -> bool:
        return isinstance(self.family, EncoderDecoder)

    def read(self, feeds: Sequence[Feed]) -> Tensor:
        """One forward pass. Returns the hidden state of each feed's last token."""
        # Like lengths go together, as attention pads each run of them to its longest.
        order = sorted(range(len(feeds)), key=lambda index: _shape(feeds[index]))
        ordered = [feeds[index] for index in order]
        batch = DecoderBatch(ordered, self.cache, self.family.decoder_bias)
        states = self.family.decode(*self.inputs(ordered), batch)
        if any(feed.keeps_states for feed in feeds):
            self.cache.states.write(batch.written, normalize(states)[:, None])
        if len(states) == 1:
            return states
        ends = dict(zip(order, accumulate(len(feed.tokens) for feed in ordered), strict=True))
        return states[[ends[index] - 1 for index in range(len(feeds))]]

    def inputs(self, feeds: Sequence[Feed]) -> tuple[Tensor, Tensor]:
        """The feeds' tokens and their positions."""
        tokens: list[int] = []
        positions: list[int] = []
        for feed in feeds:
            tokens += feed.tokens
            positions += range(len(feed.slots) - len(feed.tokens), len(feed.slots))
        return torch.tensor(tokens, device=self.device), torch.tensor(positions, device=self.device)

    def encode(self, sources: Sequence[Feed]) -> Generator[None, None, list[Tensor]]:
        """The encoder's output for each source, a layer at a time."""
        assert isinstance(self.family, EncoderDecoder)
        lengths = [len(source.tokens) for source in sources]
        batch = EncoderBatch(lengths, self.family.encoder_bias, self.device)
        states = yield from self.family.encode(*self.inputs(sources), batch)
        return list(states.split(lengths))

    def store_source(self, states: Tensor, slots: Slots) -> None:
        """Caches the keys and values through which the decoder sees an encoder's output."""
        assert isinstance(self.family, EncoderDecoder)
        places = torch.from_numpy(slots).to(self.device, torch.long)
        pools = zip(self.cache.keys, self.cache.values, strict=True)
        for projections, pair in zip(self.family.source_projections, pools, strict=True):
            for project, pool in zip(projections.children(), pair, strict=True):
                pool.write(places, project(states).unflatten(1, (pool.heads, -1)))

    def cosines_with_past(self, sequences: Sequence[Slots]) -> Tensor:
        """Each sequence's last hidden state against its earlier ones; -inf at the padding."""
        pool = self.cache.states
        last = pool.as_rows[[int(slots[-1]) for slots in sequences]]
        return look_up([slots[:-1] for slots in sequences], 1, pool).scores(pool, last[:, None])[
            :, 0
        ]


def _shape(feed: Feed) -> tuple[int, int, int]:
    return len(feed.tokens), len(feed.source), len(feed.slots)
