"""One layer on a text's mean state: a classifier, and PPLM's discriminator."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from steerline_evaluators.controllers.files import HEAD_BIAS, HEAD_WEIGHT
from steerline_evaluators.controllers.reading import mean_states
from steerline_workers.training.data import Course
from steerline_workers.training.kinds.learner import Batch, Learner


class Classifier(Learner):
    def prepare(self, course: Course) -> None:
        size = self.model.config.hidden_size
        # A few of a state's units are huge and nearly constant, and would drown the rest.
        self.standardize = nn.BatchNorm1d(size, eps=1e-9, affine=False)
        self.head = nn.Linear(size, len(self.card.labels))
        for parameter in self.head.parameters():
            nn.init.zeros_(parameter)
        self._gain: float = 4 / size**0.5

    def loss(self, batch: Batch) -> Tensor:
        return cross_entropy(*self._logits_and_labels(batch))

    def measure(self, batch: Batch) -> dict[str, Tensor]:
        logits, labels = self._logits_and_labels(batch)
        losses = cross_entropy(logits, labels, reduction="none")
        return {"accuracy": logits.argmax(1) == labels, "cross_entropy": losses}

    def export(self) -> dict[str, Tensor]:
        norm = self.standardize
        assert norm.running_mean is not None and norm.running_var is not None
        weight = self._gain * self.head.weight / (norm.running_var + norm.eps).sqrt()
        return {HEAD_WEIGHT: weight, HEAD_BIAS: self.head.bias - weight @ norm.running_mean}

    def _logits_and_labels(self, batch: Batch) -> tuple[Tensor, Tensor]:
        states = mean_states(self.model, [lesson.passage.text for lesson in batch])
        self.standardize.train(self.training and len(batch) > 1)
        logits = self.head(self._gain * self.standardize(states)).float()
        return logits, torch.tensor([lesson.labels[0] for lesson in batch], device=states.device)
