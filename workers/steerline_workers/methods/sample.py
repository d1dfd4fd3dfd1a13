"""Sampling with temperature, top-k and top-p."""

import math
from typing import Self

import torch
from torch import Tensor

from steerline.v1 import methods_pb2
from steerline_workers.engine.draws import draw
from steerline_workers.engine.ranking import top_k
from steerline_workers.methods.base import Group, Search


class Sample(Search[methods_pb2.Sample]):
    params_type = methods_pb2.Sample

    def prepare(self) -> None:
        self.request.is_sampled = True

    @classmethod
    def propose(cls, group: Group[Self], scores: Tensor) -> tuple[Tensor, Tensor]:
        settings = [method.params for method in group.methods]
        tempered = scores
        if any(params.temperature != 1 for params in settings):
            tempered = scores / group.column(lambda method: method.params.temperature)
        weights = tempered.softmax(1)

        if widest := max(params.top_k for params in settings):
            best, _ = top_k(scores, widest)
            k = group.column(lambda method: method.params.top_k).long().clamp_max(best.shape[1])
            floor = best.gather(1, (k - 1).clamp_min(0)).masked_fill(k == 0, -math.inf)
            weights *= torch.ge(scores, floor, out=torch.empty_like(scores))
            weights /= weights.sum(1, keepdim=True)

        top_p = None
        if any(params.top_p < 1 for params in settings):
            top_p = group.column(lambda m: m.params.top_p if m.params.top_p < 1 else math.inf)
        tokens = draw(weights, group.rows, top_p)
        return scores.gather(1, tokens), tokens
