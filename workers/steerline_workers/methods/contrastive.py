"""Contrastive search (Su et al. 2022)."""

from typing import Self

from torch import Tensor

from steerline.v1 import methods_pb2
from steerline_workers.engine.ranking import top_k
from steerline_workers.methods.base import Group, LookAheadSearch


class Contrastive(LookAheadSearch[methods_pb2.Contrastive]):
    params_type = methods_pb2.Contrastive

    @property
    def width(self) -> int:
        return self.params.k

    @classmethod
    def propose(cls, group: Group[Self], scores: Tensor) -> tuple[Tensor, Tensor]:
        return top_k(scores.log_softmax(1), max(method.params.k for method in group.methods))

    @classmethod
    def rate(cls, group: Group[Self], scores: Tensor, cosines: Tensor) -> Tensor:
        alpha = group.column(lambda method: method.params.alpha)
        return (1 - alpha) * scores.exp() - alpha * cosines.amax(2)
