"""The contracts of the controls that use a controller."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Hashable, Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from steerline.catalogue import traits_of
from steerline.errors import invalid
from steerline.v1.controllers_pb2 import ControllerCard
from steerline.v1.generation_pb2 import Output
from steerline_evaluators.controllers.labels import Condition, require_usable
from steerline_workers.engine.controllers import Controller
from steerline_workers.engine.tracks import Guide
from steerline_workers.methods.base import Control, Group, GroupControl, P

MOST_GUIDES = 8


class TrainedControl(Control[P]):
    """Its parameters have a `controller`."""

    @cached_property
    def controller(self) -> Controller:
        params: Any = self.params
        controller = self.request.controllers[params.controller]
        require_usable(controller.name, controller.card, traits_of(params).name)
        return controller

    @property
    def card(self) -> ControllerCard:
        return self.controller.card


class GuidedControl(TrainedControl[P], GroupControl[P], ABC):
    """Adjusts scores by how its controller, under several conditions, reads the same text."""

    def follow(
        self, conditions: Sequence[Condition | None], *, scores_prompt: bool = False
    ) -> None:
        """To be called from `prepare`. None stands for the controller's base."""
        if len(conditions) > MOST_GUIDES:
            raise invalid(f"{self.controller.name} has many labels; choose a few with against")
        request = self.request
        views = [self.controller.as_guide(request.view, each) for each in conditions]
        self.guides = [Guide(view, request.prompt, scores_prompt=scores_prompt) for view in views]
        request.guides += self.guides

    @property
    def batch_key(self) -> Hashable:
        return tuple(guide.model for guide in self.guides)

    @staticmethod
    def guide_states(group: Group[Any], which: slice) -> Tensor:
        """[rows, guides, size]."""
        guides = [group.methods[span.start].guides[which] for span in group.spans]
        alike = zip(*guides, strict=True)
        return torch.stack([torch.cat([guide.states for guide in each]) for each in alike], 1)

    @classmethod
    def guide_logits(cls, group: Group[Any], which: slice) -> Tensor:
        """[rows, guides, vocabulary], of guides that share a model."""
        model, states = group.methods[0].guides[which][0].model, cls.guide_states(group, which)
        logits: Tensor = model.output_layer(states.flatten(0, 1))[:, : model.vocabulary.size]
        return torch.unflatten(logits, 0, states.shape[:2])


class Reranker(TrainedControl[P], ABC):
    """Chooses among finished texts."""

    @property
    @abstractmethod
    def candidates(self) -> int:
        """How many texts it would like."""

    @property
    @abstractmethod
    def is_ready(self) -> bool:
        """Whether `rank` can begin without waiting."""

    @abstractmethod
    def rank(self, outputs: Sequence[Output]) -> Generator[None, None, list[Output]]:
        """Those to keep, with their scores, best first. It yields so that others can run."""
