"""Beam search, with the rules of transformers for finishing and for stopping."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from operator import itemgetter
from typing import ClassVar, Self, TypeVar

from torch import Tensor

from steerline.v1 import methods_pb2
from steerline.v1.generation_pb2 import FINISH_REASON_STOP
from steerline_workers.engine.ranking import top_k
from steerline_workers.engine.rows import Candidate, Row
from steerline_workers.engine.transfers import upload
from steerline_workers.methods.base import Group, Guess, Search

P = TypeVar("P", methods_pb2.Beam, methods_pb2.DiverseBeam, methods_pb2.L2w, methods_pb2.Mucoco)

Options = Sequence[tuple[Row, Sequence[Candidate]]]
Penalty = Callable[[Row, int, int], float]
"""By a row, a candidate's token and its rank. It affects this step's choice only."""


class Beams:
    """One beam search: its finished texts, and the rule for its next step."""

    def __init__(self, width: int, length_penalty: float, early_stopping: bool) -> None:
        self._width = width
        self._length_penalty = length_penalty
        self._early_stopping = early_stopping
        self.finished: list[Row] = []
        self.last_tokens: list[int] = []

    def final_score(self, row: Row) -> float:
        return float(row.score / len(row.tokens) ** self._length_penalty)

    def step(self, options: Options, penalty: Penalty | None = None) -> list[Row]:
        """The next unfinished rows, or none once they are unlikely to beat the finished ones."""
        ranked = [
            (row.score + each.score - (penalty(row, each.token, rank) if penalty else 0), row, each)
            for row, candidates in options
            for rank, each in enumerate(candidates)
        ]
        ranked.sort(key=itemgetter(0), reverse=True)
        live: list[Row] = []
        ended: list[Row] = []
        for place, (_, row, candidate) in enumerate(ranked):
            if len(live) == self._width:
                break
            child = row.extend(candidate, row.score + candidate.score)
            if not child.finish:
                live.append(child)
            elif place < self._width:
                ended.append(child)
        self.last_tokens = [row.tokens[-1] for row in live + ended]
        self.finished = sorted(self.finished + ended, key=self.final_score, reverse=True)
        del self.finished[self._width :]
        if live and len(self.finished) == self._width:
            can_improve = max(map(self.final_score, live)) > self.final_score(self.finished[-1])
            return live if can_improve and not self._early_stopping else []
        return live


def distinct(rows: Sequence[Row]) -> list[Row]:
    """Without the repeats that come from groups that agree, or from texts cut at a stop string."""
    first: dict[object, Row] = {}
    for row in rows:
        first.setdefault(row.text if row.finish == FINISH_REASON_STOP else row.tokens, row)
    return list(first.values())


class BeamSearch(Search[P]):
    scores_are_log_probs: ClassVar[bool] = True

    @property
    def width(self) -> int:
        return self.params.beams

    @property
    def starting_rows(self) -> int:
        return 1

    @classmethod
    def propose(cls, group: Group[Self], scores: Tensor) -> tuple[Tensor, Tensor]:
        return top_k(scores, max(method._depth for method in group.methods))

    @cached_property
    def _depth(self) -> int:
        """Enough candidates to fill the beams from one row, past ends and penalised tokens."""
        return 2 * self.params.beams + len(self.request.vocabulary.ends)

    def _options(self, rows: Sequence[Row], candidates: Sequence[Sequence[Candidate]]) -> Options:
        # Wider neighbours in the batch must not change what this request sees.
        return [(row, best[: self._depth]) for row, best in zip(rows, candidates, strict=True)]


class Beam(BeamSearch[methods_pb2.Beam]):
    params_type = methods_pb2.Beam

    def prepare(self) -> None:
        params = self.params
        self._beams = Beams(params.beams, params.length_penalty, params.early_stopping)

    def advance(self, rows: Sequence[Row], candidates: Sequence[Sequence[Candidate]]) -> list[Row]:
        return self._beams.step(self._options(rows, candidates))

    @classmethod
    def foresee(cls, group: Group[Self], values: Tensor, tokens: Tensor) -> Guess:
        """Each request's best candidates that are no end mark."""
        totals = values + group.per_row([row.score for row in group.rows])
        for end in group.rows[0].request.vocabulary.ends:
            totals.masked_fill_(tokens == end, -math.inf)
        widths = [group.methods[span.start].width for span in group.spans]
        best = group.by_request(totals, -math.inf).flatten(1).topk(max(widths)).indices
        # Padding is picked only where a request runs out of candidates.
        last_rows = upload([[span.stop - span.start - 1] for span in group.spans], best.device)
        parents = (best // tokens.shape[1]).minimum(last_rows)
        picked = group.by_request(tokens, 0).flatten(1).gather(1, best)
        return Guess.by_request(widths, parents, picked)

    def results(self, finished: Sequence[Row]) -> list[tuple[Row, float]]:
        best = distinct(self._beams.finished)[: self.request.n]
        return [(row, self._beams.final_score(row)) for row in best]
