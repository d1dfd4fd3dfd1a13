"""Contrastive search: the best (1-α)·p(v) - α·max cos(h_v, h_j) among the k likeliest tokens."""

import torch

from tests.oracles.greedy import write
from tests.oracles.task import TIE


def contrastive(task, params):
    def choose(text, scores, extend):
        best, tokens = scores.topk(params.k + 1)
        probabilities, rated = scores.softmax(0), []
        for token in tokens[:-1][best[:-1].isfinite()].tolist():
            trial = extend(token)
            similarity = torch.cosine_similarity(torch.stack(trial.states), trial.state[None]).max()
            value = (1 - params.alpha) * probabilities[token] - params.alpha * similarity
            rated.append((float(value), trial))
        (value, winner), *rest = sorted(rated, key=lambda entry: -entry[0])
        return winner, best[-2] - best[-1] < TIE or any(value - other < TIE for other, _ in rest)

    return [write(task, choose)]
