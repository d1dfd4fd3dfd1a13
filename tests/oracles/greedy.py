"""Greedy search, and the loop that it shares with every search that keeps one text."""

from tests.oracles.task import TIE


def write(task, choose):
    """`choose` gives the next text, and whether it won by a near-tie."""
    text, ties = task.start, set()
    while not task.finish_reason(text):
        text, is_tie = choose(text, *task.scores(text))
        if is_tie:
            ties.add(len(text.tokens) - 1)
    return task.expect(text, ties)


def greedy(task, params):
    def choose(text, scores, extend):
        (best, second), tokens = scores.topk(2)
        return extend(int(tokens[0])), best - second < TIE

    return [write(task, choose)]
