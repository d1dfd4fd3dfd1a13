"""Changes to many rows' scores, noted on the host and then made in a few tensor operations."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from steerline_workers.engine.transfers import upload

Tokens = Sequence[int] | NDArray[np.int64]
Formula = Callable[[Tensor, Tensor], Tensor]
"""From some tokens' scores, and an amount for each, to their new scores."""


class Edits:
    """Each call is about one row. Where calls overlap, `change` wins."""

    def __init__(self) -> None:
        self.line = 0
        """Where the row's scores lie. The engine sets it."""
        self._forbidden: list[tuple[int, Tokens]] = []
        self._marked: defaultdict[Tensor, list[int]] = defaultdict(list)
        self._emptied: list[int] = []
        self._changed: defaultdict[Formula, list[tuple[int, Tokens, float]]] = defaultdict(list)

    def forbid(self, tokens: Tokens) -> None:
        if len(tokens):
            self._forbidden.append((self.line, tokens))

    def forbid_marked(self, marks: Tensor) -> None:
        """`marks` has a boolean for each token, on the device. Rows that share it are batched."""
        self._marked[marks].append(self.line)

    def forbid_all(self) -> None:
        self._emptied.append(self.line)

    def change(self, tokens: Tokens, formula: Formula, amount: float) -> None:
        """The formula sees the scores as they were before these edits."""
        if len(tokens):
            self._changed[formula].append((self.line, tokens, amount))

    def apply(self, scores: Tensor) -> None:
        device, flat = scores.device, scores.view(-1)
        changes = []
        for formula, entries in self._changed.items():
            lines, tokens, amounts = zip(*entries, strict=True)
            places = _places(lines, tokens, scores)
            each = upload(np.repeat(amounts, list(map(len, tokens))), device, np.float32)
            changes.append((places, formula(flat.index_select(0, places), each)))
        if self._forbidden:
            lines, tokens = zip(*self._forbidden, strict=True)
            flat.index_fill_(0, _places(lines, tokens, scores), -torch.inf)
        for marks, marked in self._marked.items():
            index, size = upload(marked, device), len(marks)
            own = scores[:, :size]
            own.index_copy_(0, index, own.index_select(0, index).masked_fill_(marks, -torch.inf))
        if self._emptied:
            scores.index_fill_(0, upload(self._emptied, device), -torch.inf)
        for places, values in changes:
            flat.index_copy_(0, places, values)


def _places(lines: Sequence[int], tokens: Sequence[Tokens], scores: Tensor) -> Tensor:
    ids = np.concatenate(tokens)
    # A bad id would change another request's scores, or stop the device.
    if ids.min() < 0 or ids.max() >= scores.shape[1]:
        raise IndexError("a control named a token outside the vocabulary")
    return upload(np.repeat(lines, list(map(len, tokens))) * scores.shape[1] + ids, scores.device)
