"""The contracts between the engine and its methods.

A method object belongs to one request. Hooks that take a `Group` are class methods: the engine
calls them once for all the requests that use the method, so they must not change any state
before they are sure to succeed.

No hook should read a tensor's values, or make one from a list except by `upload`. On a GPU, either
waits for the forward pass that the hook is meant to overlap.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from itertools import accumulate, groupby, pairwise
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np
import torch
from google.protobuf.message import Message
from torch import Tensor

from steerline.v1.generation_pb2 import Finding
from steerline_workers.engine.edits import Edits
from steerline_workers.engine.model.gradients import Past
from steerline_workers.engine.rows import Candidate, Request, Row
from steerline_workers.engine.tracks import Track, View
from steerline_workers.engine.transfers import upload

T = TypeVar("T")
P = TypeVar("P", bound=Message)
M = TypeVar("M", bound="Method[Any]")


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> Iterable[list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups.values()


def spans_of(sizes: Iterable[int]) -> list[slice]:
    """Where parts of these sizes lie in their join."""
    return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]


@dataclass(frozen=True)
class Group(Generic[M]):
    """Rows of many requests, each with its own request's method."""

    rows: Sequence[Row]
    methods: Sequence[M]

    def column(self, value: Callable[[M], float]) -> Tensor:
        """A parameter for each row, [rows, 1]."""
        return self.per_row([value(method) for method in self.methods])

    def per_row(self, values: Sequence[float]) -> Tensor:
        """A number for each row, [rows, 1]."""
        return upload(values, self.rows[0].request.device, np.float32)[:, None]

    @cached_property
    def spans(self) -> list[slice]:
        """Where each request's rows lie."""
        return spans_of(len(list(own)) for _, own in groupby(self.methods))

    def by_request(self, lines: Tensor, padding: float) -> Tensor:
        """From [rows, columns] to [requests, most rows, columns]."""
        sizes = [span.stop - span.start for span in self.spans]
        most = max(sizes)
        if most * len(sizes) > len(lines):
            places = [index * most + row for index, size in enumerate(sizes) for row in range(size)]
            padded = lines.new_full((most * len(sizes), lines.shape[1]), padding)
            lines = padded.index_copy_(0, upload(places, lines.device), lines)
        return torch.unflatten(lines, 0, (-1, most))


class Guess(NamedTuple):
    """The rows that a step is likely to give."""

    spans: Sequence[slice]
    """Where each request's lie in the tensors."""
    parents: Tensor
    """Which of its request's rows each one continues."""
    tokens: Tensor

    @classmethod
    def by_request(cls, counts: Sequence[int], parents: Tensor, tokens: Tensor) -> Self:
        """From tensors with a line for each request, whose first `counts` places are meant."""
        most = tokens.shape[1]
        spans = [slice(i * most, i * most + min(count, most)) for i, count in enumerate(counts)]
        return cls(spans, parents.flatten(), tokens.flatten())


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

    @classmethod
    def foresee(cls, group: Group[Self], values: Tensor, tokens: Tensor) -> Guess | None:
        """From what `propose` gave, the rows that `advance` is likely to return, if that is known.

        A GPU starts to read them at once. A wrong guess costs time, and changes no result.
        """
        if cls.advance is not Search.advance:
            return None
        parents = [row for span in group.spans for row in range(span.stop - span.start)]
        return Guess(group.spans, upload(parents, tokens.device), tokens[:, 0])

    def results(self, finished: Sequence[Row]) -> list[tuple[Row, float]]:
        """The outputs and their scores, from all the finished rows that `advance` returned."""
        ordered = sorted(finished, key=lambda row: row.index)
        return [(row, row.log_prob / len(row.tokens)) for row in ordered]

    def findings(self, row: Row) -> Sequence[Finding]:
        """What the caller should know of one of the results."""
        return ()


class PonderingSearch(Search[P]):
    """A search whose next rows may take costly work, which is batched and done in slices.

    If it `is_pondering` after `advance`, the engine runs rounds of `ponder` until it no longer
    is, and takes its rows from `conclude`. Unlike other hooks, `ponder` may read tensors' values.
    """

    is_pondering = False
    batch_key: Hashable = None
    """`ponder` gets only searches for which this is equal."""
    passes = 0
    """The most that it costs, in model passes for each row and token."""
    scratch_bytes = 0
    """The most that it keeps between two rounds."""

    @property
    def is_ready(self) -> bool:
        """Whether `ponder` can begin without waiting."""
        return all(control.is_ready for control in self.request.controls)

    @classmethod
    @abstractmethod
    def ponder(cls, searches: Sequence[Self], tracks: Sequence[Track]) -> Iterator[None]:
        """One round, with each search's own track. It yields so that cheap requests can run."""

    @abstractmethod
    def conclude(self) -> list[Row]:
        """In place of what `advance` returned."""


class LookAheadSearch(Search[P]):
    """A search for one text, whose first `width` candidates the model reads as trials.

    Only the best trial is kept. In `propose`, any one trial stands for it in the group's rows.
    """

    @classmethod
    @abstractmethod
    def rate(cls, group: Group[Self], scores: Tensor, cosines: Tensor) -> Tensor:
        """A value for each row's trials, [rows, trials], from the scores that `propose` gave them.

        `cosines` compares each trial's hidden state with the row's earlier ones, along its last
        dimension, and is padded with -inf.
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
    reads_text: ClassVar[bool] = True
    """Whether what it does to the scores depends on more of a row than its length."""

    @property
    def parts(self) -> "Sequence[Control[Any]]":
        """A method that acts at several stages has a control for each."""
        return [self]

    @property
    def batch_key(self) -> Hashable:
        """Hooks that take a `Group` get only requests for which this is equal."""
        return None

    @property
    def is_ready(self) -> bool:
        """Whether what it loads in the background has come. Rerankers and pondering wait for it."""
        return True

    @classmethod
    def required_words(cls, params: P) -> Sequence[str]:
        """Those that the text must have, as if the request had given them to `require`."""
        return ()

    def condition(self, view: View) -> View:
        """Changes the model that writes the text. It runs before every other hook."""
        return view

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


class EditingControl(Control[P], ABC):
    """Notes its changes to the scores, so that all requests' are made together."""

    @abstractmethod
    def edit(self, row: Row, edits: Edits) -> None:
        """Runs in place of `adjust`."""


class GroupControl(Control[P], ABC):
    """Adjusts all its requests' scores together."""

    @classmethod
    @abstractmethod
    def adjust_group(cls, group: Group[Self], scores: Tensor) -> Tensor:
        """Runs in place of `adjust`. It returns the new scores, and may change the old."""


class GradientControl(Control[P], ABC):
    """Steers through the model's hidden state, at the cost of more passes for each token."""

    @property
    def reads_states(self) -> bool:
        """Whether it calls `Past.mean_states`."""
        return False

    @property
    @abstractmethod
    def passes(self) -> int:
        """Forward and backward passes for each token."""

    @classmethod
    @abstractmethod
    def steer(cls, group: Group[Self], past: Past, logits: Tensor) -> Generator[None, None, Tensor]:
        """Returns new logits. It yields after each pass, so that cheap requests can run."""
