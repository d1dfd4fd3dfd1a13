"""Diverse beam search over the whole vocabulary. With one group it is plain beam search."""

import math
from itertools import pairwise

import torch

from steerline.v1.generation_pb2 import FINISH_REASON_STOP
from steerline.v1.methods_pb2 import DiverseBeam
from tests.oracles.task import TIE


class Group:
    """Its beams are pairs of a text and the sum of its scores, which no penalty enters."""

    def __init__(self, task, params, width):
        self.task, self.params, self.width = task, params, width
        self.live, self.finished = [(task.start, 0.0)], []
        self.margin = math.inf

    def score(self, beam):
        text, total = beam
        return total / len(text.tokens) ** self.params.length_penalty

    def step(self, taken):
        """`taken` counts the tokens that groups have chosen at this step, and gains this one's."""
        scores, extend = zip(
            *(self.task.scores(text, log_probs=True) for text, _ in self.live), strict=True
        )
        totals = torch.stack(scores).double() + torch.tensor([[total] for _, total in self.live])
        penalised = totals - self.params.diversity * taken
        if self.params.sibling_penalty:
            penalised -= self.params.sibling_penalty * totals.argsort(1, descending=True).argsort(1)
        # Without a stop string, each beam can end in only one way.
        count = penalised.numel() if "stop" in self.task.methods else 2 * self.width + 1
        values, places = penalised.flatten().topk(count)
        self._note(values[self.width - 1 : self.width + 1])

        is_last = len(self.live[0][0].tokens) + 1 == self.task.request.max_tokens
        self.live = []
        for rank, place in enumerate(places[values.isfinite()].tolist()):
            parent, token = divmod(place, len(taken))
            beam = extend[parent](token), float(totals[parent, token])
            if not self.task.finish_reason(beam[0]):
                self.live.append(beam)
                taken[token] += 1
            elif rank < self.width:
                self.finished.append(beam)
                taken[token] += 1
            if len(self.live) == self.width or (is_last and rank + 1 == self.width):
                self._note(values[rank : rank + 2])
                break

        self.finished.sort(key=self.score, reverse=True)
        self._note(map(self.score, self.finished))
        del self.finished[self.width :]
        if self.live and len(self.finished) == self.width:
            hope, worst = max(map(self.score, self.live)), self.score(self.finished[-1])
            self._note((hope, worst))
            if self.params.early_stopping or hope <= worst:
                self.live = []

    def _note(self, values):
        gaps = (abs(float(a - b)) for a, b in pairwise(values) if b > -math.inf)
        self.margin = min(self.margin, *gaps, math.inf)


def diverse_beam(task, params):
    count = params.groups or params.beams
    groups = [Group(task, params, params.beams // count) for _ in range(count)]
    while running := [group for group in groups if group.live]:
        taken = torch.zeros_like(task.start.logits)
        for group in running:
            group.step(taken)

    # Each group's best comes before any second best, and repeats are dropped.
    score = groups[0].score
    tiers = [(tier, beam) for group in groups for tier, beam in enumerate(group.finished)]
    beams = [beam for _, beam in sorted(tiers, key=lambda entry: (entry[0], -score(entry[1])))]
    keys = [
        task.written(text) if task.finish_reason(text) == FINISH_REASON_STOP else text.tokens
        for text, _ in beams
    ]
    beams = [beam for index, beam in enumerate(beams) if keys[index] not in keys[:index]]
    has_tie = min(group.margin for group in groups) < TIE
    ties = set(range(task.request.max_tokens)) if has_tie else set()
    best = sorted(beams[: task.request.n], key=score, reverse=True)
    return [task.expect(beam[0], ties, score(beam)) for beam in best]


def beam(task, params):
    same = {key: getattr(params, key) for key in ("beams", "length_penalty", "early_stopping")}
    return diverse_beam(task, DiverseBeam(groups=1, **same))
