"""Reads the rows that a step will probably give, before the host has seen them.

The device's guess is only a head start. A search's `advance` still decides, and a request whose
rows were not all foreseen is read again in the next pass.
"""

from collections.abc import Sequence

import torch

from steerline_workers.engine.choosing import Choice
from steerline_workers.engine.generation import Generation, Phase
from steerline_workers.engine.model.feeds import Branches, Guesses
from steerline_workers.engine.transfers import Download


class Foresight:
    def __init__(self, choices: Sequence[Choice]) -> None:
        self._places: dict[Generation, range] = {}
        self._branches: dict[Generation, Branches] = {}
        parents, tokens, start, unforeseen = [], [], 0, 0
        for choice in choices:
            generations = choice.offer.generations
            if not (guess := choice.guess):
                unforeseen += len(generations)
                continue
            for generation, span in zip(generations, guess.spans, strict=True):
                if not generation.is_foreseeable:
                    unforeseen += 1
                elif generation.reads_after_next_token:
                    self._places[generation] = range(start + span.start, start + span.stop)
            parents.append(guess.parents)
            tokens.append(guess.tokens)
            start += len(guess.tokens)
        self.pays = len(self._places) >= unforeseen
        """The unforeseen requests miss the next pass, which is worth it if they are the fewer."""
        self.results = []
        if self._places and self.pays:
            self.results = [p[0] if len(p) == 1 else torch.cat(p) for p in (parents, tokens)]

    def branch(self) -> Guesses | None:
        """Gives each foreseen row a slot."""
        self._branches = {g: g.branch(places) for g, places in self._places.items()}
        return Guesses(list(self._branches.values()), *self.results) if self.results else None

    def confirm(self, download: Download) -> dict[Generation, Sequence[int]]:
        """For each request that went as foreseen, its rows' places among all the guessed rows."""
        if not self._branches:
            return {}
        parents, tokens = (download[result] for result in self.results)
        confirmed: dict[Generation, Sequence[int]] = {}
        start = 0
        for generation, branches in self._branches.items():
            if generation.phase is Phase.WRITING:
                span = slice(branches.guesses.start, branches.guesses.stop)
                if own := generation.take_branches(branches.slots, parents[span], tokens[span]):
                    confirmed[generation] = [start + index for index in own]
            start += len(branches.slots)
        return confirmed
