"""Keeps a text to some given words."""

from collections import Counter
from typing import NamedTuple

from torch import Tensor

from steerline.v1 import methods_pb2
from steerline_workers.engine.edits import Edits
from steerline_workers.engine.rows import Row
from steerline_workers.methods.base import EditingControl, Stage

Word = tuple[int, ...]


class _Reading(NamedTuple):
    """One way to split a text's tokens into words. One word's may begin another's."""

    used: tuple[Word, ...] = ()
    begun: Word = ()


class Only(EditingControl[methods_pb2.Only]):
    params_type = methods_pb2.Only
    stage = Stage.FILTER

    def prepare(self) -> None:
        vocabulary = self.request.vocabulary
        self._words = Counter(tuple(vocabulary.plain(f" {word}")) for word in self.params.words)
        self._by_start: dict[Word, list[Word]] = {}
        for word in self._words:
            for length in range(len(word)):
                self._by_start.setdefault(word[:length], []).append(word)
        self._skipped = bool(vocabulary.forced_first)
        self._readings: dict[Word, set[_Reading]] = {(): {_Reading()}}

    def edit(self, row: Row, edits: Edits) -> None:
        if len(row.tokens) < self._skipped:
            return
        request, allowed = self.request, set[int]()
        room = request.max_tokens - len(row.tokens) - bool(request.vocabulary.forced_last)
        for reading in self._read(row.tokens[self._skipped :]):
            done = len(reading.begun)
            allowed.update(word[done] for word in self._open(reading) if len(word) - done <= room)
            if reading.used and not done:
                allowed.update(request.vocabulary.ends)
        edits.forbid_all()
        edits.change(list(allowed), _kept, 0)

    def _open(self, reading: _Reading) -> list[Word]:
        words = self._by_start.get(reading.begun, ())
        return [word for word in words if reading.used.count(word) < self._words[word]]

    def _read(self, tokens: Word) -> set[_Reading]:
        if tokens not in self._readings:
            found = set()
            for reading in self._read(tokens[:-1]):
                begun = (*reading.begun, tokens[-1])
                if begun in self._by_start:
                    found.add(_Reading(reading.used, begun))
                if reading.used.count(begun) < self._words[begun]:
                    found.add(_Reading((*reading.used, begun)))
            self._readings[tokens] = found
        return self._readings[tokens]


def _kept(scores: Tensor, amount: Tensor) -> Tensor:
    return scores
