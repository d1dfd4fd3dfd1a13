"""A loaded model: reads tokens into its cache, and turns hidden states into logits."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding, normalize

from steerline.errors import invalid
from steerline_workers.config import Limits
from steerline_workers.engine.model.adapters import Adapter, adapted
from steerline_workers.engine.model.attention import EncoderBatch
from steerline_workers.engine.model.cache import Cache
from steerline_workers.engine.model.families import EncoderDecoder, Family
from steerline_workers.engine.model.feeds import Feed, Guesses, adapted_for
from steerline_workers.engine.model.inserts import followed
from steerline_workers.engine.model.linear import PackedLinear
from steerline_workers.engine.model.lookup import Lookup, slot_table
from steerline_workers.engine.model.memories import changes_for
from steerline_workers.engine.model.passes import Passes, ShiftedReader
from steerline_workers.engine.model.slots import Slots
from steerline_workers.engine.model.vocabulary import Vocabulary
from steerline_workers.engine.transfers import upload


class Identity(NamedTuple):
    """The digests that a controller's card has of its base."""

    weights: str
    tokenizer: str


@dataclass(eq=False)
class Model(ABC):
    """Each kind of device has its own."""

    lookup_type: ClassVar[type[Lookup]]
    runs_ahead: ClassVar[bool] = False
    """Whether the device has a queue, so that it pays to read guesses."""

    name: str
    revision: str
    """The commit of a hub model's weights; empty for a folder."""
    identity: Identity
    architecture: str
    precision: str
    device: torch.device
    vocabulary: Vocabulary
    family: Family
    output_layer: PackedLinear
    """Gives float32 logits for whole blocks of ids, with -inf for those past the vocabulary."""
    cache: Cache
    tuned_from: str = ""
    """If it came from a controller, the name of that one's base."""

    def __post_init__(self) -> None:  # noqa: B027
        """For a device's own state."""

    @property
    def has_encoder(self) -> bool:
        return isinstance(self.family, EncoderDecoder)

    @cached_property
    def output_bias(self) -> Tensor:
        geometry = self.cache.geometry
        nothing = torch.zeros(1, geometry.state_size, dtype=geometry.dtype, device=self.device)
        return self.output_layer(nothing)[:, : self.vocabulary.size]

    def blend_embeddings(self, probabilities: Tensor) -> Tensor:
        """[rows, size], from each row's weight for each token."""
        return self._embedding_table(probabilities.to(self.cache.geometry.dtype))

    @cached_property
    def _embedding_table(self) -> PackedLinear:
        return PackedLinear(self._embeddings().T, None, self.precision)

    def embedding_dots(self, vectors: Tensor) -> Tensor:
        """[vectors, vocabulary]: each one's product with each token's embedding."""
        return self._embedding_rows(vectors.to(self.cache.geometry.dtype)).float()

    @cached_property
    def mean_embedding(self) -> Tensor:
        return self._embeddings().mean(0, dtype=torch.float32)

    @cached_property
    def _embedding_rows(self) -> PackedLinear:
        return PackedLinear(self._embeddings(), None, self.precision)

    def _embeddings(self) -> Tensor:
        table = self.family.embed(torch.arange(self.vocabulary.size, device=self.device))
        return table.to(self.cache.geometry.dtype)

    def open(self, cache_tokens: int, limits: Limits, *, compiles: bool) -> None:
        """Gets ready to serve."""
        self.cache = Cache(self.cache.geometry, cache_tokens, self.device, limits.reuse_share)

    @abstractmethod
    def read(
        self, feeds: Sequence[Feed], guesses: Guesses | None = None
    ) -> tuple[Tensor, list[int]]:
        """One forward pass: its hidden states, and where each feed's last token lies among them.

        The guessed rows' states come first. The next pass may overwrite them all.
        """

    @contextmanager
    def changed_for(self, feeds: Sequence[Feed], plain_before: int = 0) -> Iterator[None]:
        """Puts the feeds' adapters and inserted layers in place, for one pass of the decoder."""
        changes = list(changes_for(self, feeds, plain_before))
        with adapted_for(feeds, plain_before), followed(changes):
            yield

    def shifted_reader(self, feeds: Sequence[Feed]) -> ShiftedReader:
        """Reads the feeds' last tokens again, as often as a gradient control likes."""
        return Passes.of(self, feeds)

    def require_embedded(self, tokens: Sequence[int], start: int = 0) -> None:
        """Of tokens that no prompt's check has seen. On a GPU, a bad index stops the device."""
        if start + len(tokens) > self.family.context:
            raise invalid(f"{self.name} cannot read more than {self.family.context} tokens")
        if min(tokens) < 0 or max(tokens) >= self.vocabulary.size:
            raise invalid(f"a controller gave {self.name} a token that it has no embedding for")

    def inputs(self, feeds: Sequence[Feed]) -> tuple[Tensor, Tensor]:
        """The feeds' tokens and their positions."""
        tokens: list[int] = []
        positions: list[int] = []
        for feed in feeds:
            tokens += feed.tokens
            positions += range(len(feed.slots) - len(feed.tokens), len(feed.slots))
        return upload(tokens, self.device), upload(positions, self.device)

    def encode(self, sources: Sequence[Feed]) -> Generator[None, None, list[Tensor]]:
        """The encoder's output for each source, a layer at a time."""
        assert isinstance(self.family, EncoderDecoder)
        for source in sources:
            self.require_embedded(source.tokens)
        lengths = [len(source.tokens) for source in sources]
        batch = EncoderBatch(lengths, self.family.encoder_bias, self.device)
        layers = self.family.encode(*self.inputs(sources), batch)
        while True:
            # Other passes run between the layers, with adapters of their own.
            with adapted_for(sources):
                try:
                    next(layers)
                except StopIteration as done:
                    return list(done.value.split(lengths))
            yield

    def store_source(self, states: Tensor, slots: Slots, adapters: Sequence[Adapter] = ()) -> None:
        """Caches the keys and values through which the decoder sees an encoder's output."""
        assert isinstance(self.family, EncoderDecoder)
        places = upload(slots, self.device)
        pools = zip(self.cache.keys, self.cache.values, strict=True)
        with adapted([adapters], [len(slots)]):
            for projections, pair in zip(self.family.source_projections, pools, strict=True):
                for project, pool in zip(projections.children(), pair, strict=True):
                    pool.write(places, project(states).unflatten(1, (pool.heads, -1)))

    def keep_states(self, states: Tensor, slots: Tensor) -> None:
        self.cache.states.write(slots, normalize(states.float())[:, None])

    def cosines(self, trials: Sequence[Sequence[int]], pasts: Sequence[Slots]) -> Tensor:
        """[pasts, trials, places]: each trial's state against its past's; -inf at the padding."""
        pool, slots = self.cache.states, upload(trials, self.device)
        table = upload(slot_table(pasts), self.device, np.int32)
        lookup = self.lookup_type(table, slots.shape[1], pool)
        return lookup.scores(pool, embedding(slots, pool.as_rows))
