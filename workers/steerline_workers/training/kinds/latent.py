"""Contrastive prefixes that guess the labels which their texts lack (Qian et al. 2022)."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, gumbel_softmax, one_hot

from steerline_evaluators.controllers.files import PREFIXES
from steerline_evaluators.controllers.reading import Passage, padded, read
from steerline_workers.training.data import Course
from steerline_workers.training.kinds.conditional import Conditional
from steerline_workers.training.kinds.learner import Batch, Learner
from steerline_workers.training.weights import first_prefixes

_TEMPERATURE, _DIVERGENCE_WEIGHT = 0.5, 0.1
_UNSUPERVISED_LIKELIHOOD, _UNSUPERVISED_CONTRAST = 0.8, 2


class Guesser(nn.Module):
    """The paper's encoder: maps a text's states to where prefixes lie, and finds the nearest."""

    start: Tensor

    def __init__(self, model: Any, prefixes: Tensor, size: int) -> None:
        super().__init__()
        # The prefixes' first values differ by phrase, which says nothing about a text.
        self.register_buffer("start", prefixes.detach().clone())
        self.model = model
        _, sides, layers, heads, _, head_size = prefixes.shape
        self.standardize = nn.BatchNorm1d(layers * size, affine=False)
        self.project = nn.Linear(size, sides * heads * head_size)

    def closeness(self, passages: Sequence[Passage], prefixes: Tensor) -> Tensor:
        """Each text's closeness to each prefix, [texts, prefixes]."""
        tokens, present = padded([each.text for each in passages], prefixes.device)
        with torch.no_grad():
            layers = self.model.base_model(tokens, output_hidden_states=True).hidden_states[1:]
            last = torch.stack(layers, 2)[torch.arange(len(tokens)), present.sum(1) - 1].float()
        self.standardize.train(self.training and len(last) > 1)
        encoded: Tensor = (
            self.project(self.standardize(last.flatten(1)).view_as(last)) / last.shape[2]
        )
        moved = (prefixes - self.start).mean(4).transpose(1, 2).flatten(1)
        squares = (encoded.flatten(1)[:, None].float() - moved).square().sum(2)
        return squares.div(-math.sqrt(moved.shape[1]))


def _divergence(closeness: Tensor) -> Tensor:
    """Of the guesses from uniform ones."""
    log_shares = closeness.log_softmax(1)
    return (log_shares.exp() * log_shares).sum(1).mean() + math.log(closeness.shape[1])


def _mixed(weights: Tensor, prefixes: Tensor) -> Tensor:
    return torch.einsum("tp,p...->t...", weights, prefixes)


class Unsupervised(Learner):
    def prepare(self, course: Course) -> None:
        self.card.labels[:] = [str(number + 1) for number in range(self.params.classes)]
        first = first_prefixes(self.base, ["an example"], self.card.training.slots)
        self.prefixes = nn.Parameter(first.repeat_interleave(self.params.classes, 0))
        self.guesser = Guesser(self.model, self.prefixes, self.model.config.hidden_size)
        self.prefixes.data += 0.05 * torch.randn_like(self.prefixes)

    def loss(self, batch: Batch) -> Tensor:
        passages = [lesson.passage for lesson in batch]
        closeness = self.guesser.closeness(passages, self.prefixes)
        weights = gumbel_softmax(closeness, _TEMPERATURE)
        # The rival is drawn among the others, or it would often be the text's own prefix.
        rivals = gumbel_softmax(-closeness - 1e4 * one_hot(weights.argmax(1), weights.shape[1]))
        prefixes = _mixed(torch.cat((weights, rivals)), self.prefixes)
        reading = read(self.model, passages * 2, prefixes, self.params.hidden)
        surprise = reading.means(reading.surprise).view(2, -1)
        own, rival = (-surprise).softmax(0)
        contrast = (self.params.margin - math.sqrt(2) * (own - rival)).clamp_min(0).square()
        return (
            _UNSUPERVISED_LIKELIHOOD * surprise[0].mean()
            + _DIVERGENCE_WEIGHT * _divergence(closeness)
            + _UNSUPERVISED_CONTRAST * contrast.mean()
        )

    def measure(self, batch: Batch) -> dict[str, Tensor]:
        passages = [lesson.passage for lesson in batch]
        nearest = self.guesser.closeness(passages, self.prefixes).argmax(1)
        shares = one_hot(nearest, len(self.prefixes)).T
        figures = {
            f"share_{label}": own for label, own in zip(self.card.labels, shares, strict=True)
        }
        return figures | {"surprise": read(self.model, passages, self.prefixes[nearest]).surprise}

    def export(self) -> dict[str, Tensor]:
        return {PREFIXES: self.prefixes.half()}


class Aspects(Conditional):
    """Each known label trains its prefix alone. All aspects' prefixes also train joined."""

    prefixes: nn.Parameter

    def prepare(self, course: Course) -> None:
        super().prepare(course)
        self.guesser = Guesser(self.model, self.prefixes, self.model.config.hidden_size)
        aspects = list(self.card.aspects)
        self._spans = [
            range(aspects.index(each), aspects.index(each) + aspects.count(each))
            for each in dict.fromkeys(aspects)
        ]

    def loss(self, batch: Batch) -> Tensor:
        passages = [lesson.passage for lesson in batch]
        closeness = self.guesser.closeness(passages, self.prefixes.detach())
        parts, loss = [], closeness.new_zeros(())
        for span in self._spans:
            own = closeness[:, span]
            places = [
                next((at - span.start for at in each.labels if at in span), -1) for each in batch
            ]
            given = torch.tensor(places, device=own.device)
            known = given >= 0
            weights = gumbel_softmax(own, _TEMPERATURE).clone()
            weights[known] = one_hot(given[known], len(span)).to(weights)
            parts.append(_mixed(weights, self.prefixes[span]))
            loss = loss + cross_entropy(own, given, ignore_index=-1, reduction="sum") / len(batch)
            loss = loss + _DIVERGENCE_WEIGHT * _divergence(own)
        joined = read(self.model, passages, torch.cat(parts, 4))
        loss = loss + self.generative * joined.surprise.mean()
        labelled = [lesson for lesson in batch if lesson.labels]
        return loss + super().loss(labelled) if labelled else loss
