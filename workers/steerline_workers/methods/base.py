"""The contracts between the engine and its methods.

A method object belongs to one request. Hooks that take a `Group` are class methods: the engine
calls them once for all the requests that use the method, so they must not change any state
before they are sure to succeed.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, ClassVar, Generic, Self, TypeVar

import torch
from google.protobuf.message import Message
from torch import Tensor

from steerline_workers.engine.model.gradients import Past
from steerline_workers.engine.rows import Candidate, Request, Row

P = TypeVar("P", bound=Message)
M = TypeVar("M", bound="Method[Any]")


@dataclass(frozen=True)
class Group(Generic[M]):
    """Rows of many requests, each with its own request's method."""

    rows: Sequence[Row]
    methods: Sequence[M]

    def column(self, value: Callable[[M], float]) -> Tensor:
        """A parameter for each row, [rows, 1]."""
        values = [[value(method)] for method in self.methods]
        return torch.tensor(values, dtype=torch.float32, device=self.rows[0].request.device)


class Method(Generic[P]):
    params_type: ClassVar[type[Message]]

    def __init__(self, params: P, request: Request) -> None:
        self.params = params
        self.request = request

    def prepare(self) -> None:
        """Runs once the prompt is known, before any model does. May raise `invalid(...)`."""


class Search(Method[P], ABC):
    """Picks tokens."""

    scores_are_log_probs: ClassVar[bool] = False
    """Whether controls and `propose` get log-probabilities in place of logits."""

    @property
    def width(self) -> int:
        """The most rows that are read in one step."""
        return self.request.n

    @property
    def starting_rows(self) -> int:
        return self.request.n

    @classmethod
    @abstractmethod
    def propose(cls, group: Group[Self], scores: Tensor) -> tuple[Tensor, Tensor]:
        """The scores and ids of each row's candidates, [rows, any number], best first.

        `scores` must be left as it is. Candidates whose score is -inf are dropped.
        """

    def advance(self, rows: Sequence[Row], candidates: Sequence[Sequence[Candidate]]) -> list[Row]:
        """The rows that follow from this request's unfinished ones."""
        return [row.extend(options[0]) for row, options in zip(rows, candidates, strict=True)]

    def results(self, finished: Sequence[Row]) -> list[tuple[Row, float]]:
        """The outputs and their scores, from all the finished rows that `advance` returned."""
        ordered = sorted(finished, key=lambda row: row.index)
        return [(row, row.log_prob / len(row.tokens)) for row in ordered]


class LookAheadSearch(Search[P]):
    """A search whose rows are trials: the model reads them all, and only the best is kept."""

    @classmethod
    @abstractmethod
    def rate(cls, group: Group[Self], cosines: Tensor) -> Tensor:
        """A value for each trial, [rows, 1].

        `cosines` compares its newest hidden state with each earlier one, and is padded with -inf.
        """


class Stage(IntEnum):
    """The order in which controls adjust scores, whatever order a request lists them in."""

    CUT = 1
    """Rules tokens out by the model's own scores."""
    ADD = 2
    FILTER = 3
    """Rules tokens out by the adjusted scores, or by the text."""
    WORD_RULE = 4
    """Always holds: where cuts and filters leave it no token, they are skipped."""


class Control(Method[P]):
    """Steers a search. Each hook is optional."""

    stage: ClassVar[Stage | None] = None
    """When `adjust` runs, if it is to run at all."""

    def rewrite(self, prompt: str) -> str:
        return prompt

    def adjust(self, rows: Sequence[Row], scores: Tensor) -> None:
        """Changes this request's scores, [rows, tokens], in place. It may run twice for a step."""

    def stops(self, text: str, checked: int) -> Iterable[int]:
        """The places at which to end a text, whose first `checked` characters were seen before."""
        return ()

    def allows_stop(self, text: str) -> bool:
        return True

    def unsettled(self, text: str) -> int:
        """How many characters at the end a later stop might remove. Streams hold them back."""
        return 0


class GradientControl(Control[P], ABC):
    """Steers through the model's hidden state, at the cost of more passes for each token."""

    @property
    @abstractmethod
    def passes(self) -> int:
        """Forward and backward passes for each token. Requests with the same number batch."""

    @classmethod
    @abstractmethod
    def steer(cls, group: Group[Self], past: Past, logits: Tensor) -> Generator[None, None, Tensor]:
        """Returns new logits. It yields after each pass, so that cheap requests can run."""
