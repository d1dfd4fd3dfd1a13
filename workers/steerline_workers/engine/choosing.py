"""From logits to next tokens: the controls, then each search on all of its requests' rows.

Starting a choice only queues work on the device. Finishing it takes the results from a download.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from typing import Any

import torch
from torch import Tensor

from steerline.errors import invalid
from steerline_workers.engine.controlling import controlled
from steerline_workers.engine.generation import Generation, Phase
from steerline_workers.engine.rows import Candidate
from steerline_workers.engine.transfers import Download
from steerline_workers.methods.base import Group, Guess, spans_of


class Offer:
    """The logits of requests that use one search. `steered` is `logits` if nothing steered them.

    There is a line for each row. With `winners`, it is that of the row's best trial.
    """

    def __init__(
        self,
        generations: Sequence[Generation],
        logits: Tensor,
        steered: Tensor,
        winners: Tensor | None = None,
    ) -> None:
        self.generations, self.winners = generations, winners
        self.logits, self.steered = logits, steered
        self.spans = spans_of([len(generation.rows) for generation in generations])

    def alone(self, index: int) -> "Offer":
        span, own = self.spans[index], slice(index, index + 1)
        winners = None if self.winners is None else self.winners[own]
        return Offer(self.generations[own], self.logits[span], self.steered[span], winners)


class Choice:
    def __init__(self, offer: Offer, *, foresees: bool = False, strict: bool = True) -> None:
        self.offer = offer
        self._search = search = offer.generations[0].search
        log_probs = offer.logits.log_softmax(1)
        scores = offer.steered
        if search.scores_are_log_probs:
            scores = log_probs if scores is offer.logits else scores.log_softmax(1)
        rows = [generation.tried_rows(1) for generation in offer.generations]
        scores = controlled(offer.generations, rows, scores, offer.winners, strict=strict)
        self._group = Group(
            [row for own in rows for row in own],
            [g.search for g, own in zip(offer.generations, rows, strict=True) for _ in own],
        )
        self._values, self._tokens = search.propose(self._group, scores)
        if not self._values.shape == self._tokens.shape == (len(scores), self._tokens.shape[-1]):
            raise ValueError("the search must give scores and ids as [rows, candidates]")
        self.results = [self._tokens, self._values, log_probs.gather(1, self._tokens)]
        self.guess = self._guess() if foresees else None
        """The rows that finishing is likely to give."""

    def _guess(self) -> Guess | None:
        winners, tokens = self.offer.winners, self._tokens
        if winners is None:
            return self._search.foresee(self._group, self._values, tokens)
        counts = [generation.width for generation in self.offer.generations]
        return Guess.by_request(counts, winners[:, None].expand_as(tokens), tokens)

    def finish(self, download: Download) -> None:
        """Advances the requests. Those that look ahead must have kept their trials by now."""
        offer, candidates = self.offer, self._candidates(download)
        for generation, span in zip(offer.generations, offer.spans, strict=True):
            if generation.phase is Phase.DONE:
                continue
            try:
                options = candidates[span]
                if not all(options):
                    alone = Offer([generation], offer.logits[span], offer.steered[span])
                    options = _with_relaxed(options, alone)
                generation.advance(options)
            except Exception as error:
                generation.fail(error)

    def _candidates(self, download: Download) -> list[list[Candidate]]:
        columns = (download[result] for result in self.results)
        # A step may have thousands, and this makes them without running any Python for each.
        made = list(map(tuple.__new__, repeat(Candidate), zip(*columns, strict=True)))
        depth = self._tokens.shape[1]
        by_row: list[Any] = [made[start : start + depth] for start in range(0, len(made), depth)]
        return [
            row if row[-1].score > -math.inf else [each for each in row if each.score > -math.inf]
            for row in by_row
        ]


def start_choices(offer: Offer, *, foresees: bool = False) -> Iterator[Choice]:
    try:
        choice = Choice(offer, foresees=foresees)
    except Exception as error:
        if len(offer.generations) == 1:
            offer.generations[0].fail(error)
            return
    else:
        yield choice
        return
    # Alone, only the request at fault fails.
    for index in range(len(offer.generations)):
        yield from start_choices(offer.alone(index), foresees=foresees)


def choose_tokens(offers: Iterable[Offer], device: torch.device) -> None:
    choices = [choice for offer in offers for choice in start_choices(offer)]
    download = Download([result for choice in choices for result in choice.results], device)
    for choice in choices:
        choice.finish(download)


def _with_relaxed(options: Sequence[list[Candidate]], offer: Offer) -> list[list[Candidate]]:
    """Where cuts and filters leave a row no token that the word rules allow, they give way."""
    choice = Choice(offer, strict=False)
    relaxed = choice._candidates(Download(choice.results, offer.logits.device))
    filled = [own or other for own, other in zip(options, relaxed, strict=True)]
    if not all(filled):
        raise invalid("methods: together they allow no token to come next")
    return filled
