"""A model that writes for a label: prefix-tuning, contrastive prefixes, GeDi, DExperts, CTRL.

With ℓ a text's mean surprise under a label, the loss is g·ℓ_true + (1−g)·CE(−a·ℓ + b, true).
"""

import math
import random
from collections import Counter
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from steerline.errors import invalid
from steerline_evaluators.controllers.conditioned import Conditioned
from steerline_evaluators.controllers.files import PREFIXES
from steerline_evaluators.controllers.labels import (
    Condition,
    condition_of,
    has_topics,
    rivals_of,
    siblings,
)
from steerline_evaluators.controllers.reading import Passage, Reading, read
from steerline_workers.training.data import Course
from steerline_workers.training.kinds.learner import Batch, Learner
from steerline_workers.training.plan import PREFIX
from steerline_workers.training.weights import first_prefixes


class Conditional(Learner):
    def prepare(self, course: Course) -> None:
        card, training = self.card, self.card.training
        if has_topics(card) and self.base.has_encoder:
            raise invalid("gedi.topics: needs a decoder-only model")
        self.generative = getattr(self.params, "generative", 1) if len(card.labels) > 1 else 1
        names = ["true", "false"] if has_topics(card) else card.labels or ["an answer"]
        self.prefixes = None
        if training.tune == PREFIX:
            self.prefixes = nn.Parameter(first_prefixes(self.base, names, training.slots))
        self.log_scale = nn.Parameter(torch.zeros(()), self.generative < 1)
        self.biases = nn.Parameter(torch.zeros(len(names)), self.generative < 1)
        self._counts = Counter(label for lesson in course.lessons for label in lesson.labels)
        self._reader = Conditioned(self.model, self.base.encoder, card, self.prefixes)

    def loss(self, batch: Batch) -> Tensor:
        passages = [lesson.passage for lesson in batch]
        if self.generative == 1:
            reading = self._reader.read(passages, self._own(batch))
            return reading.means(reading.surprise).mean() + self._anchored(passages, reading)
        labels = [random.choice(lesson.labels) for lesson in batch]
        contests = [self._contest(label) for label in labels]
        right, wrong = zip(*contests, strict=True)
        conditions, classes = zip(*right, *wrong, strict=True)
        reading = self._reader.read(passages * 2, conditions)
        surprise = reading.means(reading.surprise).view(2, -1)
        logits = self.biases[list(classes)].view(2, -1) - self.log_scale.exp() * surprise
        mistake = -logits.log_softmax(0)[0].mean()
        loss = self.generative * surprise[0].mean() + (1 - self.generative) * mistake
        return loss + self._anchored(passages, reading)

    def measure(self, batch: Batch) -> dict[str, Tensor]:
        card = self.card
        if card.labels:
            batch = [each._replace(labels=(label,)) for each in batch for label in each.labels]
        if not batch:
            return {}
        passages = [lesson.passage for lesson in batch]
        figures = {"surprise": self._reader.read(passages, self._own(batch)).surprise}
        if len(card.labels) > 1:
            self._note_calibration()
            logits = self._reader.log_odds(passages)
            figures["accuracy"] = torch.stack([
                own[label] > own[siblings(card, label)].max()
                for own, lesson in zip(logits, batch, strict=True)
                for label in lesson.labels
            ])  # fmt: skip
        return figures

    def export(self) -> dict[str, Tensor]:
        self._note_calibration()
        if shares := getattr(self.params, "shares", None):
            self.card.biases[:] = [
                bias + math.log(shares[label] / self._learned_share(at))
                for at, (label, bias) in enumerate(
                    zip(self.card.labels, self.biases.tolist(), strict=True)
                )
            ]
        return {} if self.prefixes is None else {PREFIXES: self.prefixes.half()}

    def _anchored(self, passages: Sequence[Passage], reading: Reading) -> Tensor | float:
        """The weighted KL(prefix ‖ base) on the passages with which the reading opens."""
        if len(self.card.labels) < 2 or not (weight := getattr(self.params, "anchor", 0)):
            return 0
        with torch.no_grad():
            plain = read(self.model, passages).logits.log_softmax(1)
        steered = reading.logits[: len(plain)].log_softmax(1)
        divergence: Tensor = (steered.exp() * (steered - plain)).sum() / max(len(plain), 1)
        return float(weight) * divergence

    def _own(self, batch: Batch) -> list[Condition]:
        labels = self.card.labels
        return [condition_of(self.card, labels[each.labels[0]] if labels else "") for each in batch]

    def _contest(self, label: int) -> list[tuple[Condition, int]]:
        """The right condition and a wrong one, each with the place of its bias."""
        card, other = self.card, random.choice(siblings(self.card, label))
        if not has_topics(card):
            return [(condition_of(card, card.labels[at]), at) for at in (label, other)]
        is_false = random.random() < 0.5
        topic = card.labels[other if is_false else label]
        pair = [(condition_of(card, topic), 0), (rivals_of(card, topic)[0], 1)]
        return pair[::-1] if is_false else pair

    def _learned_share(self, label: int) -> float:
        """The biases take in the data's shares, but only where the labels are told apart."""
        if self.generative == 1:
            return 1 / len(self.card.labels)
        return self._counts[label] / self._counts.total()

    def _note_calibration(self) -> None:
        if self.generative < 1:
            self.card.scale = float(self.log_scale.detach().exp())
            self.card.biases[:] = self.biases.tolist()
