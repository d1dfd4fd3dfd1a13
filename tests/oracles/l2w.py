"""Learning to Write: each beam offers its best tokens, and every offer is scored afresh."""

import math
import random
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from torch.nn.functional import logsigmoid

from steerline_evaluators.config import Kind, ScorerModel, ScoringConfig
from steerline_evaluators.scorers.pool import Scorers
from steerline_workers.engine.model.discriminators import KINDS, Discriminators
from tests.oracles.task import TIE

_SCORERS = Scorers(ScoringConfig(scorer_cache_size=0))


def probability(file, label, text):
    spec = ScorerModel(kind=Kind.CLASSIFIER, path=str(file.path), controller="it")
    return _SCORERS.classifier(spec).probabilities([text])[0][:, file.labels.index(label)].mean()


@cache
def _discriminators(file):
    found = Discriminators(file.tensors["vectors"], file.tensors["closes"].bool())
    found.load_state_dict(file.tensors)
    return found.requires_grad_(False)


class Beam(NamedTuple):
    text: object
    total: float
    """The sum of its tokens' scores."""
    score: float

    @property
    def final(self):
        return self.score / len(self.text.tokens)


def _terms(task, params, texts):
    terms = [0] * len(texts)
    if params.controller:
        ((_, _, file),) = task.trained("l2w")
        found = _discriminators(file)
        weights = [params.weights.get(*each) for each in zip(KINDS, found.weights, strict=True)]
        odds = found([text.prompt for text in texts], [text.tokens for text in texts])
        terms = (logsigmoid(odds).double() @ odds.new_tensor(weights).double()).tolist()
    for _, scorer, file in task.trained("scorer"):
        for at, text in enumerate(texts):
            terms[at] += scorer.weight * math.log(
                probability(file, scorer.label, task.written(text))
            )
    return terms


def l2w(task, params):
    live, finished, gaps, width = [Beam(task.start, 0, 0)], [], [], params.beams

    def noisy(beam):
        dice = random.Random(f"{task.request.seed} {beam.text.tokens}")
        return beam.score - params.temperature * math.log(dice.expovariate(1))

    while live:
        offers = []
        for beam in live:
            scores, extend = task.scores(beam.text, log_probs=True)
            values, tokens = (each.tolist() for each in scores.topk(width + 1))
            gaps.append(values[-2] - values[-1])
            best = list(zip(values, tokens, strict=True))[:-1]
            offers += [(extend(token), beam.total + v) for v, token in best if v > -math.inf]
        terms = _terms(task, params, [text for text, _ in offers])
        beams = [
            Beam(text, total, total + t) for (text, total), t in zip(offers, terms, strict=True)
        ]
        beams.sort(key=noisy, reverse=True)
        gaps += [a - b for a, b in pairwise(map(noisy, beams[: 2 * width]))]
        live = [beam for beam in beams if not task.finish_reason(beam.text)][:width]
        finished += [beam for beam in beams[:width] if task.finish_reason(beam.text)]
        finished = sorted(finished, key=lambda beam: -beam.final)[:width]
        if len(finished) == width and all(beam.final <= finished[-1].final for beam in live):
            break
    ties = set(range(task.request.max_tokens)) if any(gap < TIE for gap in gaps) else set()
    return [task.expect(beam.text, ties, beam.final) for beam in finished[: task.request.n]]
