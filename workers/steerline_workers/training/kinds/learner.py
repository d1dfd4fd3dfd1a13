"""The contract between the training loop and a kind of training."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

from torch import Tensor, nn

from steerline.v1.controllers_pb2 import ControllerCard
from steerline.v1.training_pb2 import Training, TrainingExample
from steerline_workers.training.base import Base
from steerline_workers.training.data import Course, Lesson
from steerline_workers.training.plan import kind_of

Batch = Sequence[Lesson]


class Learner(nn.Module, ABC):
    """Its parameters that require gradients are trained. Its buffers are checkpointed too."""

    course_type: ClassVar[type[Course]] = Course

    def __init__(self, base: Base, card: ControllerCard, course: Course) -> None:
        super().__init__()
        self.base, self.model, self.card = base, base.model, card
        self.params: Any = getattr(card.training, kind_of(card.training))
        self.prepare(course)

    @staticmethod
    def examples(given: Sequence[TrainingExample], training: Training) -> Sequence[TrainingExample]:
        """Those to learn from."""
        return given

    def prepare(self, course: Course) -> None:
        """Makes the kind's own parameters."""

    @abstractmethod
    def loss(self, batch: Batch) -> Tensor: ...

    @abstractmethod
    def measure(self, batch: Batch) -> dict[str, Tensor]:
        """Values to average over the held-out data. `surprise` is reported as perplexity."""

    def export(self) -> dict[str, Tensor]:
        """The kind's own tensors for the file. It may add to the card."""
        return {}
