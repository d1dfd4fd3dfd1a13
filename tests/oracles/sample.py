"""Sampling: the warpers of transformers decide the distribution, and the engine's dice the draw."""

from functools import partial
from itertools import count
from types import SimpleNamespace

import numpy as np
import torch
import transformers

from steerline_workers.engine.draws import keys_of, race
from tests.oracles.greedy import write
from tests.oracles.task import TIE


def distributions(scores, params):
    """The probabilities before top-p, and after it."""
    scores = transformers.TemperatureLogitsWarper(params.temperature)(None, scores[None])
    if params.top_k:
        scores = transformers.TopKLogitsWarper(params.top_k)(None, scores)
    nucleus = transformers.TopPLogitsWarper(params.top_p)(None, scores)
    return scores[0].softmax(0), (nucleus if params.top_p < 1 else scores)[0].softmax(0)


def _pick(scores, params, row):
    """Draws again, among the likelier tokens, until the token is in the nucleus."""
    weights, nucleus = distributions(scores, params)
    # The dice take whole blocks of tokens.
    weights = torch.nn.functional.pad(weights, (0, -len(weights) % 1024))
    for attempt in count():
        token = race(weights[None], np.array(keys_of([row])), attempt).item()
        if nucleus[token]:
            return token
        weights = weights * (weights > weights[token])


def sample(task, params):
    def choose(index, text, scores, extend):
        row = SimpleNamespace(request=task.request, index=index, tokens=text.tokens)
        token = _pick(scores, params, row)
        lowered = scores.clone()
        lowered[token] -= TIE
        return extend(token), _pick(lowered, params, row) != token

    return [write(task, partial(choose, index)) for index in range(task.request.n)]
