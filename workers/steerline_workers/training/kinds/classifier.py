"""One layer on a text's mean state: a classifier, and PPLM's discriminator."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, linear

from steerline_evaluators.controllers.files import HEAD_BIAS, HEAD_VOTES, HEAD_WEIGHT
from steerline_evaluators.controllers.reading import mean_rows, mean_states
from steerline_evaluators.scorers.framing import Tokens
from steerline_workers.training.data import Course
from steerline_workers.training.kinds.learner import Batch, Learner


class Head(nn.Module):
    """A linear layer that trains on standardized inputs.

    A few of a state's units are huge and nearly constant, and would drown the rest.
    """

    def __init__(self, size: int, labels: int) -> None:
        super().__init__()
        self.standardize = nn.BatchNorm1d(size, eps=1e-9, affine=False)
        self._weight = nn.Parameter(torch.zeros(labels, size))
        self.bias = nn.Parameter(torch.zeros(labels))
        self._gain: float = 4 / size**0.5

    @property
    def weight(self) -> Tensor:
        return self._gain * self._weight

    def forward(self, inputs: Tensor) -> Tensor:
        self.standardize.train(self.training and len(inputs) > 1)
        return linear(self.standardize(inputs), self.weight, self.bias).float()

    def folded(self) -> tuple[Tensor, Tensor]:
        """The weight and bias for inputs as they come."""
        norm = self.standardize
        assert norm.running_mean is not None and norm.running_var is not None
        weight = self.weight / (norm.running_var + norm.eps).sqrt()
        return weight, self.bias - weight @ norm.running_mean


class Classifier(Learner):
    def prepare(self, course: Course) -> None:
        self.head = Head(self.model.config.hidden_size, len(self.card.labels))

    def loss(self, batch: Batch) -> Tensor:
        return cross_entropy(*self._logits_and_labels(batch))

    def measure(self, batch: Batch) -> dict[str, Tensor]:
        logits, labels = self._logits_and_labels(batch)
        losses = cross_entropy(logits, labels, reduction="none")
        return {"accuracy": logits.argmax(1) == labels, "cross_entropy": losses}

    def export(self) -> dict[str, Tensor]:
        return dict(zip((HEAD_WEIGHT, HEAD_BIAS), self.head.folded(), strict=True))

    def logits(self, texts: list[Tokens]) -> Tensor:
        logits: Tensor = self.head(mean_states(self.model, texts))
        return logits

    def _logits_and_labels(self, batch: Batch) -> tuple[Tensor, Tensor]:
        logits = self.logits([lesson.passage.text for lesson in batch])
        return logits, torch.tensor([lesson.labels[0] for lesson in batch], device=logits.device)


class Discriminator(Classifier):
    """It also reads the text's mean embedding, which gives each token a vote.

    PPLM follows the gradient for a blend of tokens. Through the model's states, that gradient says
    little about the tokens themselves; through the votes, it is exact.
    """

    def prepare(self, course: Course) -> None:
        super().prepare(course)
        self.voting = Head(self._embeddings.shape[1], len(self.card.labels))

    def loss(self, batch: Batch) -> Tensor:
        # Large weights fit noise, and steering would follow it.
        sizes = 0.6 * self.head.weight.square().sum() + 0.2 * self.voting.weight.square().sum()
        return super().loss(batch) + sizes

    def export(self) -> dict[str, Tensor]:
        votes = linear(self._embeddings, *self.voting.folded())
        return super().export() | {HEAD_VOTES: votes.half()}

    def logits(self, texts: list[Tokens]) -> Tensor:
        votes: Tensor = self.voting(mean_rows(self._embeddings, texts))
        return super().logits(texts) + votes

    @property
    def _embeddings(self) -> Tensor:
        table: Tensor = self.model.get_input_embeddings().weight
        return table
