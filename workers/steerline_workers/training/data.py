"""Turns examples into passages, holds some out, and deals the rest in batches."""

import hashlib
import random
from collections.abc import Iterator, Sequence
from itertools import count, islice
from typing import NamedTuple

from steerline.errors import invalid
from steerline.v1.controllers_pb2 import ControllerCard
from steerline.v1.training_pb2 import TrainingExample
from steerline_evaluators.controllers.labels import is_classifier
from steerline_evaluators.controllers.reading import SPARE_TOKENS, Passage
from steerline_evaluators.scorers.framing import Tokens, windows
from steerline_workers.training.base import Base
from steerline_workers.training.plan import KINDS, kind_of

_MOST_HELD_OUT = 256
_MOST_UNKNOWN_SHARE = 0.2
# Batches whose examples are sorted by length together, so that little of a batch is padding.
_BATCHES_SORTED = 16


class Lesson(NamedTuple):
    passage: Passage
    labels: tuple[int, ...]
    """Places among the card's labels: one for each aspect that is known."""
    example: TrainingExample
    targets: tuple[float, ...] = ()
    """A tag for each token, or the passage's value."""


class Course:
    """It adds what it learns of the data to the card."""

    def __init__(
        self, examples: Sequence[TrainingExample], base: Base, card: ControllerCard
    ) -> None:
        self._base, self._card, self._training = base, card, card.training
        self._has_sources = bool(examples[0].source)
        self._check_fit()
        self.lessons: list[Lesson] = []
        self.held_out: list[Lesson] = []
        places = {label: place for place, label in enumerate(card.labels)}
        texts = base.encoder.plain([each.text for each in examples])
        sources = base.encoder.plain([each.source for each in examples])
        self._unknown_share = _share_of(base.tokenizer.unk_token_id, [*texts, *sources])
        chosen = _held_out(examples, self._training.seed)
        for each, text, source, is_held_out in zip(examples, texts, sources, chosen, strict=True):
            if not text or (self._has_sources and not source):
                raise invalid(f"line {each.line}: holds nothing that the model can read")
            labels = tuple(sorted(places[label] for label in each.labels.values() if places))
            lessons = self._lessons(each, text, source, labels)
            (self.held_out if is_held_out else self.lessons).extend(lessons)
        random.Random(0).shuffle(self.held_out)
        del self.held_out[8 * _MOST_HELD_OUT :]
        card.data.validation_count = sum(chosen)
        card.data.training_count = len(chosen) - sum(chosen)
        card.data.digest = _digest(examples)

    def require_readable(self) -> None:
        """Or it would learn from unknown tokens alone, as an English model does from Chinese."""
        if self._unknown_share > _MOST_UNKNOWN_SHARE:
            raise invalid(
                f"model: {self._training.model} cannot read {self._unknown_share:.0%} of the "
                "examples' tokens; choose a base for their language"
            )

    def batches(self, done: int) -> Iterator[list[Lesson]]:
        """The same on every run, so that a resumed one goes on as the first would have."""
        return islice((batch for epoch in count() for batch in self._epoch(epoch)), done, None)

    def _epoch(self, epoch: int) -> list[list[Lesson]]:
        dice, size = random.Random(f"{self._training.seed} {epoch}"), self._training.batch_size
        mixed = dice.sample(self.lessons, len(self.lessons))
        batches = [
            batch
            for start in range(0, len(mixed), size * _BATCHES_SORTED)
            for batch in in_batches(mixed[start : start + size * _BATCHES_SORTED], size)
        ]
        dice.shuffle(batches)
        return batches

    def _lessons(
        self, example: TrainingExample, text: Tokens, source: Tokens, labels: tuple[int, ...]
    ) -> list[Lesson]:
        return [Lesson(passage, labels, example) for passage in self._passages(text, source)]

    def _check_fit(self) -> None:
        base, training = self._base, self._training
        writes = not is_classifier(self._card)
        if writes and base.has_encoder and not self._has_sources:
            if not KINDS[kind := kind_of(training)].takes_sources:
                raise invalid(f"{kind} needs a decoder-only model, and got {training.model}")
            raise invalid(f"{training.model} has an encoder, so every example needs a source")
        joins = writes and self._has_sources and not base.has_encoder
        if joins and base.encoder.end is None:
            raise invalid(f"{training.model} has no end mark with which to close a source")
        if joins:
            self._card.source_end = base.encoder.end or 0
        slots = training.slots * max(len(set(self._card.aspects)), 1)
        if training.max_tokens > (room := (base.context - slots - SPARE_TOKENS) // (1 + joins)):
            raise invalid(f"max_tokens: must be at most {room} here, got {training.max_tokens}")

    def _passages(self, text: Tokens, source: Tokens) -> list[Passage]:
        encoder, most = self._base.encoder, self._training.max_tokens
        if not (self._has_sources or self._card.labels):
            return [Passage(encoder.opened(part)) for part in windows(text, most)]
        self._card.data.cut_count += max(len(text), len(source)) > most
        is_whole, text = len(text) <= most, text[:most]
        if is_classifier(self._card):
            return [Passage(self._base.classified(text))]
        if not self._has_sources:
            return [Passage(encoder.opened(text))]
        if self._base.has_encoder:
            answer = encoder.closed(text) if is_whole else encoder.opened(text)
            return [Passage(answer, [self._base.decoder_start], encoder.closed(source[:most]))]
        # A dialogue's latest turns matter most.
        end = self._card.source_end
        return [Passage(text + [end] * is_whole, [*encoder.opened(source[-most:]), end])]


def in_batches(lessons: Sequence[Lesson], size: int) -> list[list[Lesson]]:
    ordered = sorted(lessons, key=lambda lesson: sum(map(len, lesson.passage)))
    return [ordered[start : start + size] for start in range(0, len(ordered), size)]


def _share_of(token: int | None, texts: Sequence[Tokens]) -> float:
    if token is None:
        return 0
    return sum(text.count(token) for text in texts) / max(sum(map(len, texts)), 1)


def _held_out(examples: Sequence[TrainingExample], seed: int) -> list[bool]:
    """Examples with one source, or one text, stay together, or validation would see its answers."""
    if any(each.validation for each in examples):
        return [each.validation for each in examples]
    keys = [each.source or each.text for each in examples]
    distinct = sorted(set(keys))
    wanted = min(-(-len(distinct) // 10), _MOST_HELD_OUT * len(distinct) // len(keys) + 1)
    picked = set(random.Random(seed).sample(distinct, min(wanted, len(distinct) - 1)))
    # Every label keeps an example to learn from.
    learned = {
        label
        for each, key in zip(examples, keys, strict=True)
        if key not in picked
        for label in each.labels.values()
    }
    return [
        key in picked and learned.issuperset(each.labels.values())
        for each, key in zip(examples, keys, strict=True)
    ]


def _digest(examples: Sequence[TrainingExample]) -> str:
    digest = hashlib.sha256()
    for each in examples:
        fields = each.text, each.source, sorted(each.labels.items()), each.validation
        digest.update(ascii(fields).encode())
        if each.entities or each.value:
            digest.update(ascii([each.value, *map(str, each.entities)]).encode())
    return digest.hexdigest()
