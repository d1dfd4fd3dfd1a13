"""The ordinary step: one forward pass over every row of a model, then each request's choice.

On a device with a queue, the next pass is started before this step's tokens reach the host. The
host then extends rows, sends news and runs controls while the device computes.
"""

from collections.abc import Container, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from steerline_workers.engine.choosing import Offer, choose_tokens, start_choices
from steerline_workers.engine.drafts import Drafts
from steerline_workers.engine.foresight import Foresight
from steerline_workers.engine.generation import Generation, Phase
from steerline_workers.engine.guiding import GuideFeeds
from steerline_workers.engine.model.attention import joined
from steerline_workers.engine.model.feeds import Feed, Guesses
from steerline_workers.engine.model.model import Model
from steerline_workers.engine.scheduler import Scheduler
from steerline_workers.engine.slices import SlicedWork
from steerline_workers.engine.tracks import Guide
from steerline_workers.engine.transfers import Download, upload
from steerline_workers.engine.trials import padded, with_winners
from steerline_workers.methods.base import grouped


class _Pass(NamedTuple):
    states: Tensor
    places: dict[Generation, Sequence[int]]
    """For each request, which hidden state belongs to each of its rows or trials."""
    drafts: Drafts
    drafted: Sequence[int]
    """Which hidden state belongs to each of their feeds."""


class Stepper:
    def __init__(
        self, model: Model, scheduler: Scheduler, sliced: SlicedWork, prompt_chunk: int
    ) -> None:
        self._model = model
        self._scheduler = scheduler
        self._sliced = sliced
        self._prompt_chunk = prompt_chunk
        self._ahead: _Pass | None = None
        self._involved: list[Generation] = []

    @property
    def has_work(self) -> bool:
        return any(g.phase in (Phase.READING, Phase.WRITING) for g in self._scheduler.running)

    @torch.inference_mode()
    def work(self) -> None:
        ahead, self._ahead = self._ahead, None
        self._involved = [g for g in ahead.places if g.phase is not Phase.DONE] if ahead else []
        try:
            if current := ahead if self._involved else self._read():
                self._step(current)
        except Exception as error:
            # Methods' faults are caught request by request; this one is the model's.
            for generation in self._involved:
                if generation.phase is not Phase.DONE:
                    generation.fail(error)

    def _read(
        self, undecided: Container[Generation] = (), guesses: Guesses | None = None
    ) -> _Pass | None:
        feeds: list[Feed] = []
        owners: dict[Generation, Sequence[int]] = {}
        guided, budget = GuideFeeds(), self._prompt_chunk
        for generation in self._scheduler.running:
            if generation.phase is Phase.WRITING and generation not in undecided:
                rows = generation.read_rows()
                owners[generation] = range(len(feeds), len(feeds) + len(rows))
                feeds += rows
                for guide in generation.guides:
                    if len(generation.rows[0].tokens) < guide.horizon:
                        guided.add_rows(guide, [guide.mirrored(r, generation.own) for r in rows])
            elif generation.phase is Phase.READING and budget > 0:
                owners[generation] = ()
                feeds += (content := generation.own.read_content())
                budget -= sum(len(feed.tokens) for feed in content)
                for track, feed in generation.read_prompt(budget).items():
                    budget -= len(feed.tokens)
                    if isinstance(track, Guide):
                        guided.add_prompt(track, feed, len(generation.rows))
                    else:
                        owners[generation] = [len(feeds)] * len(generation.rows)
                        feeds.append(feed)
        if not (owners or guesses):
            return None
        self._involved += owners
        # A device with a queue reads the true next tokens ahead.
        writing = [] if self._model.runs_ahead else [g for g, own in owners.items() if own]
        drafts = Drafts(writing, sum(len(feed.tokens) for feed in feeds))
        states, ends = guided.read_with(self._model, feeds + drafts.feeds, guesses)
        places: dict[Generation, Sequence[int]]
        places = {g: [ends[index] for index in own] for g, own in owners.items()}
        return _Pass(states, places, drafts, ends[len(feeds) :][: len(drafts.feeds)])

    def _step(self, current: _Pass) -> None:
        offers, drafted = self._offers(current)
        plain = [offer for offer in offers if not offer.generations[0].chooses_late]
        runs_ahead = self._model.runs_ahead
        choices = [each for offer in plain for each in start_choices(offer, foresees=runs_ahead)]
        results = [result for choice in choices for result in choice.results]
        results += [offer.winners for offer in offers if offer.winners is not None]

        foresight = Foresight(choices) if runs_ahead else None
        download = Download(results + (foresight.results if foresight else []), self._model.device)
        ahead = None
        if foresight and foresight.pays:
            ahead = self._read({g for o in offers for g in o.generations}, foresight.branch())
        download.fence.wait()

        for offer in offers:
            self._keep_trials(offer, download)
        for choice in choices:
            choice.finish(download)
        self._choose_late([offer for offer in offers if offer.generations[0].chooses_late])
        for confirmed in current.drafts.confirmed(drafted):
            choose_tokens(confirmed, self._model.device)
        if foresight and ahead:
            ahead.places.update(foresight.confirm(download))
            # Another model's guides may make a pass on this one before the next step.
            self._ahead = ahead._replace(states=ahead.states.clone())
        self._sliced.start_steering()

    def _offers(self, current: _Pass) -> tuple[list[Offer], Tensor]:
        """Each search's logits, and the drafts'. Of a request's trials, only the best has any."""
        writing = [generation for generation in current.places if generation.phase is Phase.WRITING]
        groups = grouped(writing, lambda g: (type(g.search), g.chooses_late))
        rated = [each for group in groups for each in with_winners(group)]
        if not rated:
            return [], torch.empty(0)
        wanted = []
        for group, winners in rated:
            own = [current.places[generation] for generation in group]
            if winners is None:
                wanted.append(upload([place for each in own for place in each], self._model.device))
            else:
                table = upload(padded(own, 0), winners.device)
                wanted.append(table.gather(1, winners[:, None])[:, 0])
        sizes = [*map(len, wanted), len(current.drafted)]
        if current.drafted:
            wanted.append(upload(current.drafted, self._model.device))
        logits = self._model.output_layer(current.states.index_select(0, joined(wanted)))
        *parts, drafted = logits.split_with_sizes(sizes)
        offers = [
            Offer(group, own_logits, own_logits, winners)
            for (group, winners), own_logits in zip(rated, parts, strict=True)
        ]
        return offers, drafted

    @staticmethod
    def _keep_trials(offer: Offer, download: Download) -> None:
        if offer.winners is None:
            return
        for generation, index in zip(offer.generations, download[offer.winners], strict=True):
            try:
                if generation.phase is Phase.WRITING and generation.trials:
                    generation.keep_trial(index)
            except Exception as error:
                generation.fail(error)

    def _choose_late(self, offers: Sequence[Offer]) -> None:
        ready = []
        for offer in offers:
            guided = {}
            for generation, span in zip(offer.generations, offer.spans, strict=True):
                if generation.phase is Phase.WRITING and generation.steering:
                    self._sliced.steer(generation, offer.logits[span])
                elif generation.phase is Phase.WRITING:
                    guided[generation] = offer.logits[span]
            if guided:
                logits = torch.cat(list(guided.values()))
                ready.append(Offer(list(guided), logits, logits))
        if ready:
            choose_tokens(ready, self._model.device)
