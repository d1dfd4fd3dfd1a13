"""Likelihood on examples that are turned round, or made from a text alone."""

import random
from collections.abc import Sequence

from torch import Tensor

from steerline.v1.training_pb2 import Training, TrainingExample
from steerline_evaluators.controllers.reading import Passage, last_lines, read
from steerline_workers.training.data import Course
from steerline_workers.training.kinds.learner import Batch
from steerline_workers.training.kinds.tuning import Likelihood


class Backward(Likelihood):
    """p(source | text), for bidirectional MMI (Li et al. 2016)."""

    @staticmethod
    def examples(given: Sequence[TrainingExample], training: Training) -> list[TrainingExample]:
        lines = training.backward.lines
        return [_paired(each, each.text, last_lines(each.source, lines)) for each in given]


class Rewriter(Likelihood):
    """It copies, and doubts each token enough to know what else could stand there."""

    @staticmethod
    def examples(given: Sequence[TrainingExample], training: Training) -> list[TrainingExample]:
        return [_paired(each, each.text, each.text) for each in given]

    def prepare(self, course: Course) -> None:
        self._strays = [token for each in course.lessons for token in each.passage.text[1:-1]]

    def loss(self, batch: Batch) -> Tensor:
        return self.objective(read(self.model, [self._damaged(each.passage) for each in batch]))

    def _damaged(self, passage: Passage) -> Passage:
        field, encoder = "source" if passage.source else "context", self.base.encoder
        copy = getattr(passage, field)
        start, end = (
            len(encoder.opening),
            len(copy) - (len(encoder.closing) if passage.source else 1),
        )
        tokens = list(copy[:start])
        for token in copy[start:end]:
            if random.random() < self.params.noise:
                stray = random.choice(self._strays or [token])
                tokens += random.choice(([stray], [stray], [], [token, stray]))
            else:
                tokens.append(token)
        return passage._replace(**{field: [*tokens, *copy[end:]] or copy})


def _paired(example: TrainingExample, source: str, text: str) -> TrainingExample:
    return TrainingExample(
        source=source, text=text, validation=example.validation, line=example.line
    )
