"""Greedy search."""

from typing import Self

from torch import Tensor

from steerline.v1 import methods_pb2
from steerline_workers.engine.ranking import top_k
from steerline_workers.methods.base import Group, Search


class Greedy(Search[methods_pb2.Greedy]):
    params_type = methods_pb2.Greedy

    @classmethod
    def propose(cls, group: Group[Self], scores: Tensor) -> tuple[Tensor, Tensor]:
        return top_k(scores, 1)
