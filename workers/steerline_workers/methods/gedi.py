"""GeDi (Krause et al. 2021): log p(v) + ω·log P(label | text, v), then a filter.

P comes from Bayes' rule on a guide's likelihood of the text for each token, under each label.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from steerline.errors import invalid
from steerline.v1 import methods_pb2
from steerline_evaluators.controllers.labels import condition_of, rivals_of
from steerline_workers.engine.ranking import keep_only, outside_lowest
from steerline_workers.engine.rows import Row
from steerline_workers.engine.transfers import upload
from steerline_workers.methods.base import Control, Group, GroupControl, Stage
from steerline_workers.methods.nucleus import Nucleus
from steerline_workers.methods.trained import GuidedControl


class _Belief(NamedTuple):
    """A lead is the text's log-likelihood under the label, less that under one rival."""

    length: int
    leads: Tensor
    """[rivals]."""
    next_leads: Tensor
    """With each token added, [rivals, tokens]."""
    log_odds: Tensor
    """Of the label, with each token added."""


class Gedi(GuidedControl[methods_pb2.Gedi]):
    params_type = methods_pb2.Gedi
    stage = Stage.ADD

    def prepare(self) -> None:
        card, params = self.card, self.params
        if params.HasField("target") and not params.filter_p:
            raise invalid("target: has no effect when filter_p is 0")
        own, rivals = (
            condition_of(card, params.label),
            rivals_of(card, params.label, params.against),
        )
        self.follow([own, *rivals], scores_prompt=True)
        self._biases = [own.bias + params.bias - rival.bias for rival in rivals]

    @property
    def parts(self) -> Sequence[Control[Any]]:
        cut = [Nucleus(self.params, self.request)] if self.params.top_p < 1 else []
        return [*cut, self, *([_Filter(self)] if self.params.filter_p else [])]

    @classmethod
    def adjust_group(cls, group: Group[Self], scores: Tensor) -> Tensor:
        pairs = list(zip(group.methods, group.rows, strict=True))
        log_probs = cls.guide_logits(group, slice(None)).log_softmax(2)
        leads = torch.stack([method._leads(row) for method, row in pairs])
        next_leads = (log_probs[:, :1] - log_probs[:, 1:]).add_(leads[..., None])
        lengths = [method.guides[0].scored + len(row.tokens) + 1 for method, row in pairs]
        scale = group.column(lambda method: method.card.scale) / group.per_row(lengths)
        biases = upload([method._biases for method in group.methods], scores.device, np.float32)
        by_rival = torch.addcmul(biases[..., None], scale[..., None], next_leads).unbind(1)
        log_odds = reduce(lambda a, b: -torch.logaddexp(-a, -b), by_rival)
        for (method, row), *own in zip(pairs, leads, next_leads, log_odds, strict=True):
            row.remember(method, _Belief(len(row.tokens), *own))
        omega = group.column(lambda method: method.params.omega)
        scores[:, : log_odds.shape[1]].addcmul_(omega, logsigmoid(log_odds))
        return scores.log_softmax(1)

    def _leads(self, row: Row) -> Tensor:
        belief: _Belief | None = row.memory.get(self)
        if belief is None:
            prompts = torch.stack([guide.prompt_log_prob for guide in self.guides])
            return prompts[0] - prompts[1:]
        if belief.length == len(row.tokens):
            return belief.leads
        return belief.next_leads[:, row.tokens[-1]]


class _Filter(GroupControl[methods_pb2.Gedi]):
    stage = Stage.FILTER

    def __init__(self, gedi: Gedi) -> None:
        super().__init__(gedi.params, gedi.request)
        self._gedi = gedi

    @classmethod
    def adjust_group(cls, group: Group[Self], scores: Tensor) -> Tensor:
        pairs = zip(group.methods, group.rows, strict=True)
        log_odds = torch.stack([row.memory[method._gedi].log_odds for method, row in pairs])
        own = scores[:, : log_odds.shape[1]]
        mass = group.column(lambda method: method.params.filter_p)
        target = group.column(lambda method: method.params.target).logit()
        spared = torch.ge(log_odds, target, out=torch.empty_like(log_odds))
        keep_only(own, outside_lowest(log_odds, own.softmax(1), mass).maximum(spared))
        return scores
