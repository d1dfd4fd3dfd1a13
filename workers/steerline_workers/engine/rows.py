"""What methods see of a request: its settings, and its texts in progress."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch

from steerline.v1.generation_pb2 import (
    FINISH_REASON_END,
    FINISH_REASON_LENGTH,
    FINISH_REASON_STOP,
    FinishReason,
)
from steerline_workers.engine.model.feeds import Feed
from steerline_workers.engine.model.slots import Slots
from steerline_workers.engine.model.vocabulary import Vocabulary

if TYPE_CHECKING:
    from steerline_evaluators.scorers.classifier import Classifier
    from steerline_workers.engine.controllers import Controller
    from steerline_workers.engine.model.model import Model
    from steerline_workers.engine.tracks import Guide, View
    from steerline_workers.methods.base import Control


class Encoded(NamedTuple):
    states: torch.Tensor
    seconds: float


class Unencoded(Exception):
    """The engine is to encode this, and then prepare the request again."""

    def __init__(self, model: Model, feed: Feed) -> None:
        super().__init__()
        self.model, self.feed = model, feed


@dataclass(eq=False)
class Request:
    view: View
    """What writes the text."""
    max_tokens: int
    min_tokens: int
    n: int
    seed: int
    controllers: Mapping[str, Controller]
    """By the names in its methods' parameters."""
    classifier: Callable[[Controller], Future[Classifier]]
    owner: str = ""
    """Prompts are reused only among one owner's requests."""
    prompt: list[int] = field(default_factory=list)
    """The tokens that the model reads: the start of its text, or an encoder's source."""
    text: str = ""
    """The prompt before any template, or the messages' contents, a line each."""
    is_chat: bool = False
    is_sampled: bool = False
    """Whether its search may pick any token that has a score, however low."""
    prompt_text: str = ""
    """What those tokens spell, unless they are a conversation's."""
    encoded: Encoded | None = None
    last_character: str = ""
    """That of the text being continued, if there is one."""
    controls: list[Control[Any]] = field(default_factory=list)
    stoppers: list[Control[Any]] = field(default_factory=list)
    """The controls that may end a text."""
    guides: list[Guide] = field(default_factory=list)

    @property
    def vocabulary(self) -> Vocabulary:
        return self.view.model.vocabulary

    @property
    def forced_first(self) -> list[int]:
        return [] if self.view.lead else self.vocabulary.forced_first

    def encoded_prompt(self) -> torch.Tensor:
        """The encoder's output for the prompt alone, for a method's `prepare`."""
        if not self.encoded:
            places = np.arange(len(self.prompt), dtype=np.int32)
            raise Unencoded(self.view.model, Feed(self.prompt, places, adapters=self.view.adapters))
        return self.encoded.states

    @property
    def device(self) -> torch.device:
        return self.view.model.device


class Candidate(NamedTuple):
    """A token that could come next in a row."""

    token: int
    score: float
    """As the search proposed it."""
    log_prob: float
    """Under the model, before any control."""


@dataclass(eq=False, slots=True)
class Row:
    """One text in progress. Extending a row leaves it as it was, so rows fork freely."""

    request: Request
    index: int
    """Which of the request's samples, or groups of beams, this is."""
    slots: Slots
    tokens: tuple[int, ...] = ()
    text: str = ""
    pending: bytes = b""
    """The start of a character that the next token may complete. A finished text lacks it."""
    log_prob: float = 0.0
    score: float = 0.0
    """The search's own measure of the row."""
    finish: FinishReason.ValueType | None = None
    memory: Mapping[object, Any] = field(default_factory=dict)
    """What methods pass on to the row's continuations. Write it with `remember`."""

    def remember(self, key: object, value: Any) -> None:
        self.memory = {**self.memory, key: value}

    def extend(self, candidate: Candidate, score: float | None = None) -> Row:
        """This row with one more token, and the candidate's score unless another is given."""
        request, token = self.request, candidate.token
        vocabulary, tokens = request.vocabulary, (*self.tokens, token)
        is_last = len(tokens) == request.max_tokens
        finish = FINISH_REASON_LENGTH if is_last else None
        if token in vocabulary.ends:
            added, pending = "", self.pending
            if not (is_last and vocabulary.forced_last):
                finish = FINISH_REASON_END
        else:
            before = self.text[-1:] or request.last_character
            added, pending = vocabulary.append(before, self.pending, tokens)
        text = self.text + added
        if request.stoppers and (cut := self._stop(text)) is not None:
            text, finish = text[:cut], FINISH_REASON_STOP
        log_prob = self.log_prob + candidate.log_prob
        score = candidate.score if score is None else score
        return Row(
            request,
            self.index,
            self.slots,
            tokens,
            text,
            pending,
            log_prob,
            score,
            finish,
            self.memory,
        )

    def _stop(self, text: str) -> int | None:
        controls, stoppers = self.request.controls, self.request.stoppers
        cuts = sorted(cut for control in stoppers for cut in control.stops(text, len(self.text)))
        for cut in cuts:
            if all(control.allows_stop(text[:cut]) for control in controls):
                return cut
        return None
