"""Losses for tuning a model: likelihood, SimCTG, unlikelihood and inverse token frequency."""

import random
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize

from steerline_evaluators.controllers.reading import Passage, Reading, padded, read
from steerline_workers.training.data import Course
from steerline_workers.training.kinds.learner import Batch, Learner

_REPEAT = 4
"""The length of a run of tokens that counts as a repeat."""


class Likelihood(Learner):
    def loss(self, batch: Batch) -> Tensor:
        return self.objective(read(self.model, [lesson.passage for lesson in batch]))

    def objective(self, reading: Reading) -> Tensor:
        return _mean(reading.surprise)

    def measure(self, batch: Batch) -> dict[str, Tensor]:
        reading = read(self.model, [lesson.passage for lesson in batch])
        return {"surprise": reading.surprise, "isotropy": 1 - _cosines(reading)}


class Simctg(Likelihood):
    """Su et al. 2022."""

    def objective(self, reading: Reading) -> Tensor:
        hinge = (self.params.margin - 1 + _cosines(reading)).clamp_min(0)
        return super().objective(reading) + _mean(hinge)


class Itf(Likelihood):
    """Nakamura et al. 2018."""

    weights: Tensor

    def prepare(self, course: Course) -> None:
        tokens = torch.tensor([token for each in course.lessons for token in each.passage.text])
        counts = tokens.bincount(minlength=self.model.config.vocab_size).clamp_min(1)
        weights = counts.float() ** -self.params.power
        # An end mark is in every text. Weighed as such, it would hardly be learned.
        if (end := self.base.encoder.end) is not None:
            weights[end] = weights[tokens].mean()
        self.register_buffer("weights", weights / weights[tokens].mean())

    def objective(self, reading: Reading) -> Tensor:
        return _mean(self.weights[reading.targets] * reading.surprise)


class Unlikelihood(Likelihood):
    """Welleck et al. 2020."""

    def loss(self, batch: Batch) -> Tensor:
        if random.random() >= self.params.sequence_share:
            return super().loss(batch)
        passages = self._continued([lesson.passage for lesson in batch])
        repeats = [mark for passage in passages for mark in in_repeats(passage.text)]
        unlikely = _unlikely(-read(self.model, passages).surprise)
        return _mean(unlikely * torch.tensor(repeats, device=unlikely.device))

    def objective(self, reading: Reading) -> Tensor:
        scored, log_probs = reading.scored, reading.logits.log_softmax(1)
        targets = torch.full_like(scored, -1, dtype=torch.long).masked_scatter(
            scored, reading.targets
        )
        # [texts, place, earlier place]: a text's own earlier tokens, each once, less the target.
        same = targets[:, :, None] == targets[:, None]
        is_first = scored & ~same.tril(-1).any(2)
        earlier = (is_first[:, None] & ~same).tril(-1)[scored]
        tokens = targets.clamp_min(0)[:, None].expand_as(same)[scored]
        unlikely: Tensor = (_unlikely(log_probs.gather(1, tokens)) * earlier).sum(1)
        return super().objective(reading) + float(self.params.alpha) * _mean(unlikely)

    @torch.no_grad()
    def _continued(self, passages: list[Passage]) -> list[Passage]:
        """The model's own greedy texts, from the sources or from the first third of each text."""
        length = max(len(each.text) for each in passages)
        if not passages[0].context:
            kept = max(min(length // 3, *(len(each.text) for each in passages)), 1)
            passages, length = [Passage([], each.text[:kept]) for each in passages], length - kept
        return continued(self.model, passages, max(length, 2 * _REPEAT), do_sample=False)


def continued(model: Any, passages: Sequence[Passage], length: int, **way: Any) -> list[Passage]:
    """With texts that the model has written after their contexts, in a `way` of `generate`."""
    tokens, present = padded([each.source or each.context[::-1] for each in passages], model.device)
    if not model.config.is_encoder_decoder:
        tokens, present = tokens.flip(1), present.flip(1)
    written = model.generate(
        tokens, attention_mask=present.long(), max_new_tokens=length, min_new_tokens=length,
        pad_token_id=0, use_cache=True, num_beams=1, no_repeat_ngram_size=0, **way,
    )  # fmt: skip
    texts = written[:, -length:].tolist()
    return [each._replace(text=text) for each, text in zip(passages, texts, strict=True)]


def in_repeats(tokens: list[int]) -> list[bool]:
    """Whether each token lies in a run that came before."""
    marks, seen = [False] * len(tokens), set()
    for start in range(len(tokens) - _REPEAT + 1):
        run = tuple(tokens[start : start + _REPEAT])
        if run in seen:
            marks[start : start + _REPEAT] = [True] * _REPEAT
        seen.add(run)
    return marks


def _unlikely(log_probs: Tensor) -> Tensor:
    return -(-log_probs.expm1()).clamp_min(1e-5).log()


def _cosines(reading: Reading) -> Tensor:
    """Of every two states of one text, with its context."""
    states = normalize(reading.states.float(), dim=2)
    present = reading.scored.flip(1).cumsum(1).flip(1) > 0
    with torch.autocast(states.device.type, enabled=False):
        return (states @ states.mT)[(present[:, :, None] & present[:, None]).tril(-1)]


def _mean(values: Tensor) -> Tensor:
    """0 for a batch of one-token texts, which has nothing to score."""
    return values.sum() / max(len(values), 1)
