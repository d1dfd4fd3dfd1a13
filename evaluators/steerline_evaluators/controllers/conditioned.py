"""A stock model under a controller that writes for labels."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor

from steerline.v1.controllers_pb2 import ControllerCard
from steerline_evaluators.controllers.labels import Condition, condition_of, has_topics, rivals_of
from steerline_evaluators.controllers.reading import Encoder, Passage, Reading, read


class Conditioned:
    def __init__(
        self, model: Any, encoder: Encoder, card: ControllerCard, prefixes: Tensor | None
    ) -> None:
        self._model, self._card, self._prefixes = model, card, prefixes
        self._code = cache(lambda text: encoder.plain([text])[0])

    def read(self, passages: Sequence[Passage], conditions: Sequence[Condition]) -> Reading:
        pairs = zip(passages, conditions, strict=True)
        opened = [passage.opened_by(self._code(condition.code)) for passage, condition in pairs]
        if self._prefixes is None:
            return read(self._model, opened)
        return read(self._model, opened, self._prefixes[[each.prefix or 0 for each in conditions]])

    def log_odds(self, passages: Sequence[Passage]) -> Tensor:
        """Of each label, [passages, labels], from how likely the text is under it."""
        card, columns = self._card, []
        for label in card.labels:
            column = self._evidence(passages, condition_of(card, label))
            if has_topics(card):
                column -= self._evidence(passages, rivals_of(card, label)[0])
            columns.append(column)
        return torch.stack(columns, 1)

    def _evidence(self, passages: Sequence[Passage], condition: Condition) -> Tensor:
        reading = self.read(passages, [condition] * len(passages))
        # With no scale learned, this is Bayes' rule on the whole text.
        scale = self._card.scale if self._card.HasField("scale") else reading.scored.sum(1)
        return condition.bias - scale * reading.means(reading.surprise)
