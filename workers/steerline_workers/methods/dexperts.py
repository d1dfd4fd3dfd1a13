"""DExperts (Liu et al. 2021): z + α·(z⁺ − z⁻), within the nucleus of the model's own z."""

from collections.abc import Sequence
from typing import Any, Self

from torch import Tensor

from steerline.v1 import methods_pb2
from steerline_evaluators.controllers.labels import condition_of, rivals_of
from steerline_workers.methods.nucleus import Nucleus
from steerline_workers.methods.base import Control, Group, Stage
from steerline_workers.methods.trained import GuidedControl


class Dexperts(GuidedControl[methods_pb2.Dexperts]):
    params_type = methods_pb2.Dexperts
    stage = Stage.ADD

    def prepare(self) -> None:
        card, params = self.card, self.params
        expert = condition_of(card, params.label)
        rivals = rivals_of(card, params.label, params.against)
        self.follow([expert, *rivals] if rivals else [expert, None])

    @property
    def parts(self) -> Sequence[Control[Any]]:
        return [self, Nucleus(self.params, self.request)] if self.params.top_p < 1 else [self]

    @classmethod
    def adjust_group(cls, group: Group[Self], scores: Tensor) -> Tensor:
        expert, *others = group.methods[0].guides
        size, alpha = expert.model.vocabulary.size, group.column(lambda method: method.params.alpha)
        if others[0].model is expert.model:
            # The output layer is linear, so one product gives the difference of the logits.
            states = cls.guide_states(group, slice(None))
            apart = (states[:, 0].float() - states[:, 1:].float().mean(1)).to(states.dtype)
            difference = expert.model.output_layer(apart)[:, :size] - expert.model.output_bias
        else:
            ours, theirs = (cls.guide_logits(group, slice(at, at + 1))[:, 0] for at in range(2))
            difference = ours - theirs
        scores[:, :size].addcmul_(alpha, difference)
        return scores.log_softmax(1)
