"""The ordinary step: one forward pass over every row of a model, then each request's choice."""

from collections.abc import Sequence

import torch

from steerline_workers.engine.choosing import choose_tokens, grouped, keep_best_trials, spans
from steerline_workers.engine.generation import Generation, Phase
from steerline_workers.engine.model.attention import Feed
from steerline_workers.engine.model.model import Model
from steerline_workers.engine.scheduler import Scheduler
from steerline_workers.engine.slices import SlicedWork


class Stepper:
    def __init__(
        self, model: Model, scheduler: Scheduler, sliced: SlicedWork, prompt_chunk: int
    ) -> None:
        self._model = model
        self._scheduler = scheduler
        self._sliced = sliced
        self._prompt_chunk = prompt_chunk

    @property
    def has_work(self) -> bool:
        return any(g.phase in (Phase.READING, Phase.WRITING) for g in self._scheduler.running)

    @torch.inference_mode()
    def work(self) -> None:
        feeds, places = self._gather_feeds()
        try:
            self._step(feeds, places)
        except Exception as error:
            # Methods' faults are caught request by request; this one is the model's.
            for generation in places:
                generation.fail(error)

    def _gather_feeds(self) -> tuple[list[Feed], dict[Generation, Sequence[int]]]:
        """What to read, and for each request, which feed gives each of its rows a hidden state."""
        feeds: list[Feed] = []
        places: dict[Generation, Sequence[int]] = {}
        budget = self._prompt_chunk
        for generation in self._scheduler.running:
            if generation.phase is Phase.WRITING:
                places[generation] = range(len(feeds), len(feeds) + len(generation.rows))
                feeds += generation.read_rows()
            elif generation.phase is Phase.READING and budget:
                feed = generation.read_prompt(budget)
                budget -= len(feed.tokens)
                places[generation] = [len(feeds)] * len(generation.rows)
                feeds.append(feed)
        return feeds, places

    def _step(self, feeds: list[Feed], places: dict[Generation, Sequence[int]]) -> None:
        states = self._model.read(feeds)

        # Only the winning trial goes through the output layer.
        trying = [g for g in places if g.looks_ahead and g.rows and g.rows[0].tokens]
        for group in grouped(trying, lambda generation: type(generation.search)):
            for generation, best in zip(group, keep_best_trials(group), strict=True):
                places[generation] = [places[generation][best]]

        writing = [generation for generation in places if generation.phase is Phase.WRITING]
        groups = grouped(writing, lambda g: None if g.steering else type(g.search))
        wanted = [place for group in groups for g in group for place in places[g]]
        if not wanted:
            return
        logits = self._model.output_layer(
            states if len(wanted) == len(feeds) == 1 else states[wanted]
        )
        sizes = [sum(len(generation.rows) for generation in group) for group in groups]
        for group, own in zip(groups, logits.split(sizes), strict=True):
            if group[0].steering:
                for generation, span in zip(group, spans(group), strict=True):
                    self._sliced.steer(generation, own[span])
            else:
                choose_tokens(group, own, own)
        self._sliced.start_steering()
