"""Learning to Write (Holtzman et al. 2018): log p(text) + Σ λ·log σ(discriminator), as it grows."""

import math
import random
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Self

import torch
from torch.nn.functional import logsigmoid

from steerline.errors import invalid
from steerline.v1 import methods_pb2
from steerline.v1.generation_pb2 import Finding
from steerline_workers.engine.model.discriminators import KINDS, Discriminators
from steerline_workers.engine.rows import Candidate, Row
from steerline_workers.engine.tracks import Track
from steerline_workers.methods.base import PonderingSearch
from steerline_workers.methods.beam import Beams, BeamSearch, distinct
from steerline_workers.methods.trained import Judging, Trained, judges_of

_SLICE_TEXTS = 256
_LEAST_PROBABILITY = 1e-9


class Scorer(Judging[methods_pb2.Scorer]):
    params_type = methods_pb2.Scorer


class L2w(Trained[methods_pb2.L2w], BeamSearch[methods_pb2.L2w], PonderingSearch[methods_pb2.L2w]):
    params_type = methods_pb2.L2w

    def prepare(self) -> None:
        params, request = self.params, self.request
        self._scorers = judges_of(request, Scorer)
        self._discriminators: Discriminators | None = None
        self._weights: dict[str, float] = {}
        if params.controller:
            self.controller.require_tokens(request.view.model)
            self._discriminators, learned = self.controller.discriminators(request.device)
            self._weights = {name: params.weights.get(name, learned[name]) for name in KINDS}
        elif params.weights:
            raise invalid("l2w.weights: has no effect without a controller")
        elif not self._scorers:
            raise invalid("l2w: needs a controller from `train l2w`, or a scorer beside it")
        self.batch_key = self._discriminators, bool(self._scorers)
        # A classifier reads every candidate whole, at every step.
        self.passes = len(self._scorers) * params.beams * request.max_tokens // 2
        self._beams = Beams(params.beams, 1, early_stopping=False)
        self._shares: dict[tuple[int, ...], list[float]] = {(): []}
        """Each scorer's in the score of a text that is kept, or that is a candidate."""

    @property
    def _depth(self) -> int:
        return self.params.beams

    def advance(self, rows: Sequence[Row], candidates: Sequence[Sequence[Candidate]]) -> list[Row]:
        self._offered = self._options(rows, candidates)
        self._children = [row.extend(each) for row, own in self._offered for each in own]
        self.is_pondering = True
        return []

    @classmethod
    def ponder(cls, searches: Sequence[Self], tracks: Sequence[Track]) -> Iterator[None]:
        children = [child for search in searches for child in search._children]
        values: list[list[float]] = []
        for start in range(0, len(children), _SLICE_TEXTS):
            if start:
                yield
            values += searches[0]._discriminated(children[start : start + _SLICE_TEXTS])
        found, shares = iter(values), []
        for search in searches:
            own, weights = search._children, search._weights.values()
            table = [
                [weight * value for weight, value in zip(weights, line, strict=True)]
                for line in islice(found, len(own))
            ]
            for scorer in search._scorers:
                texts = [child.text for child in own]
                probabilities = yield from scorer.probabilities(texts, len(own[0].tokens))
                for line, each in zip(table, probabilities, strict=True):
                    line.append(scorer.params.weight * math.log(max(each, _LEAST_PROBABILITY)))
            shares.append({child.tokens: line for child, line in zip(own, table, strict=True)})
        for search, new in zip(searches, shares, strict=True):
            search._shares |= new
            search.is_pondering = False

    def conclude(self) -> list[Row]:
        shares = self._shares

        def rescored(row: Row, each: Candidate) -> Candidate:
            # The scorers' terms replace those of the step before, and do not add up.
            change = sum(shares[*row.tokens, each.token]) - sum(shares[row.tokens])
            return each._replace(score=each.score + change)

        options = [(row, [rescored(row, each) for each in own]) for row, own in self._offered]
        rows = self._beams.step(options, self._noise if self.params.temperature else None)
        self._shares = {row.tokens: shares[row.tokens] for row in (*rows, *self._beams.finished)}
        return rows

    def results(self, finished: Sequence[Row]) -> list[tuple[Row, float]]:
        return [(row, self._beams.final_score(row)) for row in distinct(self._beams.finished)]

    def findings(self, row: Row) -> Sequence[Finding]:
        names = "model", *self._weights, *(scorer.name for scorer in self._scorers)
        shares = row.score - sum(self._shares[row.tokens]), *self._shares[row.tokens]
        return [
            Finding(name=name, value=share / len(row.tokens))
            for name, share in zip(names, shares, strict=True)
        ]

    @torch.inference_mode()
    def _discriminated(self, rows: Sequence[Row]) -> list[list[float]]:
        if not self._discriminators:
            return [[] for _ in rows]
        prompts, texts = [row.request.prompt for row in rows], [row.tokens for row in rows]
        values: list[list[float]] = logsigmoid(self._discriminators(prompts, texts)).tolist()
        return values

    def _noise(self, row: Row, token: int, rank: int) -> float:
        """Gumbel noise, under which the best few are a draw without replacement."""
        dice = random.Random(f"{self.request.seed} {(*row.tokens, token)}")
        return self.params.temperature * math.log(dice.expovariate(1))
