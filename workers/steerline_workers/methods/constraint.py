"""MuCoCO's constraints. Each is a function of a text's embeddings that must stay under a bound."""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import Any, ClassVar, Self

import torch
from torch import Tensor
from torch.nn.functional import normalize

from steerline.errors import invalid
from steerline.v1 import methods_pb2
from steerline.v1.generation_pb2 import Finding
from steerline_evaluators.controllers.reading import padded
from steerline_workers.engine.model.model import Model
from steerline_workers.engine.transfers import upload
from steerline_workers.methods.trained import Judging

Tokens = Sequence[int]
Measures = tuple[Tensor, list[Tensor]]

_BLUR, _SINKHORN_ROUNDS = 0.05, 30
_LEAST_PROBABILITY = 1e-30


class Term(ABC):
    name: str
    bound: float

    @property
    def batch_key(self) -> Hashable:
        return type(self)

    @property
    def tables(self) -> Sequence[Tensor | None]:
        """It reads a row of each for a token. None is the embeddings of the model that writes."""
        return [None]

    @classmethod
    @abstractmethod
    def measure(cls, terms: Sequence[Self], texts: Sequence[Tokens]) -> Measures:
        """Each text's value, and its gradients to the rows of each table, padded on the right."""

    def shown(self, value: float) -> float:
        """In the terms of its parameter."""
        return value

    def finding(self, value: float) -> Finding:
        return Finding(name=self.name, value=self.shown(value), met=value <= self.bound)


class Constraint(Judging[methods_pb2.Constraint], Term):
    """−log p(label)."""

    params_type = methods_pb2.Constraint

    def prepare(self) -> None:
        super().prepare()
        self.controller.require_tokens(self.request.view.model)
        self.bound = self.surprise(self.params.least_probability)

    @property
    def batch_key(self) -> Hashable:
        return self.classifier

    @property
    def tables(self) -> Sequence[Tensor | None]:
        embeddings, *votes = (each[: self.request.vocabulary.size] for each in self._network.tables)
        is_shared = self.card.base.weights_digest == self.request.view.model.identity.weights
        return [None if is_shared else embeddings, *votes]

    @classmethod
    def measure(cls, terms: Sequence[Self], texts: Sequence[Tokens]) -> Measures:
        network = terms[0]._network
        labels = upload([term.label for term in terms], network.device)
        measures: Measures = network.surprise(texts, labels)
        return measures

    def check_room(self, tokens: int) -> None:
        if tokens > (room := self._network.context - self._network.frame.size):
            raise invalid(f"constraint: {self.controller.name} reads {room} tokens, got {tokens}")

    @staticmethod
    def surprise(probability: float) -> float:
        return -math.log(max(probability, _LEAST_PROBABILITY))

    def shown(self, value: float) -> float:
        return math.exp(-value)

    @property
    def _network(self) -> Any:
        return self.classifier.result()


class _Closeness(Term):
    """To an original, by embeddings less the vocabulary's mean, which they all share."""

    original: Tokens
    parameter: ClassVar[str]

    def __init__(self, model: Model, limit: float) -> None:
        self._model, self.bound = model, self.shown(limit)

    @classmethod
    def measure(cls, terms: Sequence[Self], texts: Sequence[Tokens]) -> Measures:
        model = terms[0]._model
        (ours, our_shares), (theirs, their_shares) = (
            (model.family.embed(tokens).float() - model.mean_embedding, marks / marks.sum(1, True))
            for lines in (texts, [term.original for term in terms])
            for tokens, marks in [padded(lines, model.device)]
        )
        values = cls.between(ours.requires_grad_(), our_shares, theirs, their_shares)
        return values.detach(), list(torch.autograd.grad(values.sum(), ours))

    @staticmethod
    @abstractmethod
    def between(ours: Tensor, our_shares: Tensor, theirs: Tensor, their_shares: Tensor) -> Tensor:
        """Embeddings are [texts, tokens, size]. A text's shares are equal, and 0 at padding."""


class Similarity(_Closeness):
    """1 − the cosine of the means."""

    name, parameter = "similarity", "least_similarity"

    @staticmethod
    def between(ours: Tensor, our_shares: Tensor, theirs: Tensor, their_shares: Tensor) -> Tensor:
        means = our_shares[:, None] @ ours, their_shares[:, None] @ theirs
        return 1 - torch.cosine_similarity(*means, 2)[:, 0]

    def shown(self, value: float) -> float:
        return 1 - value


class Distance(_Closeness):
    """Word mover's distance, under the plan that Sinkhorn's rounds find."""

    name, parameter = "distance", "most_distance"

    @staticmethod
    def between(ours: Tensor, our_shares: Tensor, theirs: Tensor, their_shares: Tensor) -> Tensor:
        costs = 1 - normalize(ours, dim=2) @ normalize(theirs, dim=2).mT
        kernel, columns = (costs.detach().double() / -_BLUR).exp(), their_shares[:, None].double()
        for _ in range(_SINKHORN_ROUNDS):
            rows = our_shares[..., None] / (kernel @ columns.mT)
            columns = their_shares[:, None] / (rows.mT @ kernel)
        return ((rows * kernel * columns).float() * costs).sum((1, 2))


CLOSENESS = Similarity, Distance
