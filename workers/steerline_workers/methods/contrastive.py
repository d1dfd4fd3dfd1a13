"""Contrastive search (Su et al. 2022)."""

import math
from collections.abc import Sequence
from typing import Self

from torch import Tensor

from steerline.v1 import methods_pb2
from steerline_workers.engine.ranking import top_k
from steerline_workers.engine.rows import Candidate, Row
from steerline_workers.methods.base import Group, LookAheadSearch


class Contrastive(LookAheadSearch[methods_pb2.Contrastive]):
    params_type = methods_pb2.Contrastive

    @property
    def width(self) -> int:
        return self.params.k

    @classmethod
    def propose(cls, group: Group[Self], scores: Tensor) -> tuple[Tensor, Tensor]:
        return top_k(scores.log_softmax(1), max(method.params.k for method in group.methods))

    def advance(self, rows: Sequence[Row], candidates: Sequence[Sequence[Candidate]]) -> list[Row]:
        return [rows[0].extend(candidate) for candidate in candidates[0][: self.params.k]]

    @classmethod
    def rate(cls, group: Group[Self], cosines: Tensor) -> Tensor:
        alpha = group.column(lambda method: method.params.alpha)
        probability = group.per_row([math.exp(row.score) for row in group.rows])
        return (1 - alpha) * probability - alpha * cosines.amax(1, keepdim=True)
