"""Sampling with temperature, top-k and top-p."""

import math
from collections.abc import Sequence
from itertools import count
from typing import Self

import torch
from torch import Tensor

from steerline.v1 import methods_pb2
from steerline_workers.engine.draws import draw
from steerline_workers.engine.ranking import top_k
from steerline_workers.engine.rows import Row
from steerline_workers.methods.base import Group, Search


class Sample(Search[methods_pb2.Sample]):
    params_type = methods_pb2.Sample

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

        tokens = draw(weights, group.rows)
        if any(params.top_p < 1 for params in settings):
            top_p = group.column(lambda m: m.params.top_p if m.params.top_p < 1 else math.inf)
            _redraw_outside_nucleus(tokens, weights, top_p, group.rows)
        return scores.gather(1, tokens), tokens


def _redraw_outside_nucleus(
    tokens: Tensor, weights: Tensor, top_p: Tensor, rows: Sequence[Row]
) -> None:
    """Top-p without a sort.

    A token is in the nucleus if the likelier ones hold less than top_p. If they hold more, they
    include the whole nucleus, so a draw among them is still in proportion.
    """
    unsure = torch.arange(len(rows), device=tokens.device)
    for attempt in count(1):
        drawn = weights.gather(1, tokens[unsure])
        # Comparing into floats is vectorised, and into booleans it is not.
        likelier = torch.gt(weights, drawn, out=torch.empty_like(weights)).mul_(weights)
        mass = likelier.sum(1)
        outside = ((mass >= top_p[unsure, 0]) & (mass > 0)).nonzero()[:, 0]
        if not len(outside):
            return
        unsure, weights = unsure[outside], likelier[outside]
        tokens[unsure] = draw(weights, [rows[index] for index in unsure.tolist()], attempt)
