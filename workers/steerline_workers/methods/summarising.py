"""What the methods share that steer a summary by extracts of its source."""

from functools import cached_property

from steerline_evaluators.controllers.labels import Condition
from steerline_workers.engine.model.inserts import tag_logits
from steerline_workers.engine.tracks import View
from steerline_workers.guidance.document import Document, Word
from steerline_workers.methods.base import P
from steerline_workers.methods.trained import TrainedControl


class Summariser(TrainedControl[P]):
    def condition(self, view: View) -> View:
        return self.controller.applied(view, Condition())

    @cached_property
    def source(self) -> Document:
        return Document(self.request.prompt_text)

    def chances(self) -> dict[Word, float]:
        """The tagger's, that each word of the source belongs in the guidance."""
        states = self.request.encoded_prompt()
        with self.controller.fitting():
            weight, bias = self.controller.weights.head
            if weight.shape[1] != states.shape[1]:
                raise ValueError("its tagger has another shape")
        by_token = tag_logits(states, weight, bias).sigmoid().tolist()
        return self.source.chances(self.request.vocabulary.spans(self.source.text), by_token)
