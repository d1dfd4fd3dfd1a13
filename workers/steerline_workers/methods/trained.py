"""The contracts of the controls that use a controller."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Hashable, Sequence
from concurrent.futures import Future
from functools import cached_property
from typing import Any, TypeVar

import torch
from torch import Tensor

from steerline.catalogue import traits_of
from steerline.errors import invalid
from steerline.v1.controllers_pb2 import ControllerCard
from steerline.v1.generation_pb2 import Output
from steerline_evaluators.controllers.labels import Condition, label_index
from steerline_evaluators.controllers.skills import require_usable
from steerline_evaluators.scorers.classifier import Classifier
from steerline_workers.engine.controllers import Controller
from steerline_workers.engine.library import MOST_CLASSIFIERS
from steerline_workers.engine.rows import Request
from steerline_workers.engine.tracks import Guide
from steerline_workers.methods.base import Control, Group, GroupControl, Method, P

MOST_GUIDES = 8


def slice_tokens(device: torch.device) -> int:
    """What a costly method reads between two steps of the other requests."""
    # A GPU reads about this many in the time that the host takes to start the pass's kernels.
    return 128 if device.type == "cpu" else 1024


class Trained(Method[P]):
    """Its parameters have a `controller`."""

    @cached_property
    def controller(self) -> Controller:
        params: Any = self.params
        controller = self.request.controllers[params.controller]
        require_usable(controller.name, controller.card, traits_of(params))
        return controller

    @property
    def card(self) -> ControllerCard:
        return self.controller.card


class TrainedControl(Trained[P], Control[P]):
    pass


class Remembering(TrainedControl[P]):
    """Gives its request's view a `memory`. A gradient control's passes would leave that out."""


class Judging(TrainedControl[P]):
    """Its controller is a classifier of any base, and its parameters have a `label`."""

    def prepare(self) -> None:
        params: Any = self.params
        self.label = label_index(self.card, params.label)
        self.name = f"{self.controller.name} {self.card.labels[self.label]}"

    @cached_property
    def classifier(self) -> Future[Classifier]:
        """It starts to load when it is first asked for, so never for a refused request."""
        return self.request.classifier(self.controller)

    @property
    def is_ready(self) -> bool:
        return self.classifier.done()

    def probabilities(
        self, texts: Sequence[str], most_tokens: int
    ) -> Generator[None, None, list[float]]:
        """The label's, for texts of about that length. It yields so that others can run."""
        size, found = max(slice_tokens(self.request.device) // most_tokens, 1), []
        for start in range(0, len(texts), size):
            tables = self.classifier.result().probabilities(texts[start : start + size])
            found += [float(by_window[:, self.label].mean()) for by_window in tables]
            yield
        return found


J = TypeVar("J", bound=Judging[Any])


def judges_of(request: Request, kind: type[J]) -> list[J]:
    judges = [each for each in request.controls if isinstance(each, kind)]
    if len({each.controller.weights.file for each in judges}) > MOST_CLASSIFIERS:
        raise invalid(f"methods: a request may use {MOST_CLASSIFIERS} classifiers")
    return judges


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
    """Chooses among finished texts. Its parameters say how many `candidates` it would like."""

    @abstractmethod
    def rank(self, outputs: Sequence[Output]) -> Generator[None, None, list[Output]]:
        """Those to keep, with their scores, best first. It yields so that others can run."""
