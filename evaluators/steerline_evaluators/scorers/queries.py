"""The encoders behind query suggestions: the entity tagger and the query-value model."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear

from steerline_evaluators.controllers.files import HEAD_BIAS, HEAD_WEIGHT
from steerline_evaluators.queries.entities import Entity, entities_with, units_of
from steerline_evaluators.scorers.controller import load_controller
from steerline_evaluators.scorers.framing import Frame, Row, Tokens
from steerline_evaluators.scorers.network import Network
from steerline_evaluators.text.scripts import is_written_in

_MOST_QUERY_TOKENS = 24


class _Headed(Network):
    """Its spec's path is the controller's file."""

    def load(self) -> tuple[Any, Any]:
        self.card, model, tokenizer, tensors = load_controller(self.spec)
        self._head = [tensors[name].to(self.device) for name in (HEAD_WEIGHT, HEAD_BIAS)]
        return model, tokenizer

    def reads(self, text: str) -> bool:
        return is_written_in(text, tuple(self.card.scripts))

    def _logits(self, states: Tensor) -> Tensor:
        return linear(states, *self._head)


class Tagger(_Headed):
    @property
    def types(self) -> Sequence[str]:
        return self.card.labels

    @torch.inference_mode()
    def tag(self, texts: Sequence[str], wanted: Sequence[str] = ()) -> list[list[Entity]]:
        """A text is read as far as the training's `max_tokens`. See `entities_with`."""
        distinct, most = list(dict.fromkeys(texts)), self.card.training.max_tokens
        encodings = self.backend.encode_batch(distinct, add_special_tokens=False)
        found = {}
        for index, states in self.states([self.frame(each.ids[:most]) for each in encodings]):
            units = units_of(distinct[index], encodings[index], most)
            logits = self._logits(states[[self.frame.before + unit.token for unit in units]])
            log_probs = logits.log_softmax(1).cpu().numpy()
            found[distinct[index]] = entities_with(wanted, units, log_probs, list(self.types))
        return [found[text] for text in texts]


class QueryValue(_Headed):
    def prepare(self) -> None:
        self._pair = Frame(self.backend, 2)

    @torch.inference_mode()
    def rate(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        """The log-odds that each query is worth showing for its title."""
        queries, titles = (self.encode([pair[side] for pair in pairs]) for side in (0, 1))
        most = self.card.training.max_tokens
        rows = [value_row(self._pair, *pair, most) for pair in zip(queries, titles, strict=True)]
        found = {at: float(self._logits(states.mean(0))) for at, states in self.states(rows)}
        return [found[at] for at in range(len(rows))]


def value_row(pair: Frame, query: Tokens, title: Tokens, most_tokens: int) -> Row:
    return pair(query[:_MOST_QUERY_TOKENS], title[:most_tokens])
