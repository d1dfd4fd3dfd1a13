"""Keeps a guided search to the model's own likeliest tokens, where a guide can be trusted."""

from typing import Any, Self

from torch import Tensor

from steerline_workers.engine.ranking import keep_only, outside_lowest
from steerline_workers.methods.base import Group, GroupControl, Stage

_LEAST_LOG_PROB = -30


class Nucleus(GroupControl[Any]):
    """A part of the methods whose parameters have a `top_p`."""

    stage = Stage.CUT

    @classmethod
    def adjust_group(cls, group: Group[Self], scores: Tensor) -> Tensor:
        rest = group.column(lambda method: 1 - method.params.top_p)
        keys = scores.log_softmax(1).clamp_min_(_LEAST_LOG_PROB)
        return keep_only(scores, outside_lowest(keys, scores.softmax(1), rest))
