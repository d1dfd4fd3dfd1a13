"""Costly work, done a slice at a time between ordinary steps: encoders, gradients, searches."""

from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from steerline_workers.engine.choosing import Offer, choose_tokens
from steerline_workers.engine.generation import Generation, Phase
from steerline_workers.engine.model.gradients import Past, prepare_gradients
from steerline_workers.engine.model.memories import store_guidance
from steerline_workers.engine.model.model import Model
from steerline_workers.engine.rows import Row
from steerline_workers.engine.scheduler import Scheduler
from steerline_workers.engine.transfers import Fence, upload
from steerline_workers.methods.base import GradientControl, Group, grouped, spans_of

# These bound the memory of one batch of gradients: its rows, and rows × length × passes.
_MOST_STEERED_ROWS = 32
_MOST_STEERED_PLACES = 100_000
_ENCODING = "encoding"


@dataclass
class _Task:
    kind: Hashable
    generations: Sequence[Generation]
    run: Callable[[Sequence[Generation]], Iterator[None]]

    def __post_init__(self) -> None:
        self.slices = self.run(self.generations)


class SlicedWork:
    """Each kind of work has one batch under way; later arrivals gather for the next."""

    def __init__(self, model: Model, scheduler: Scheduler, prompt_chunk: int) -> None:
        self._model = model
        self._scheduler = scheduler
        self._prompt_chunk = prompt_chunk
        self._tasks: deque[_Task] = deque()
        self._logits: dict[Generation, Tensor] = {}
        """Of the requests that wait to be steered, or are being."""
        self._fence = Fence(model.device)

    @property
    def has_work(self) -> bool:
        phases = {generation.phase for generation in self._scheduler.running}
        # While others are writing, steering waits for their step, which may add to its batch.
        can_steer = Phase.STEERING in phases and Phase.WRITING not in phases
        can_ponder = Phase.PONDERING in phases and bool(self._ready_to_ponder())
        return bool(self._tasks) or Phase.ENCODING in phases or can_steer or can_ponder

    def steer(self, generation: Generation, logits: Tensor) -> None:
        generation.phase = Phase.STEERING
        self._logits[generation] = logits

    def start_steering(self) -> None:
        """Called after a step, so that the last batch's requests are back in time for the next."""
        self._logits = {
            g: logits for g, logits in self._logits.items() if g.phase is Phase.STEERING
        }
        if not self._logits:
            return
        busy = {task.kind for task in self._tasks}
        # Where passes run ahead, the last batch may take two steps to come back.
        busy |= {
            _steering_kind(g)
            for g in self._scheduler.running
            if g.steering and g.phase is Phase.WRITING and g.rows[0].tokens
        }
        for group in grouped(self._logits, _steering_kind):
            if (kind := _steering_kind(group[0])) not in busy:
                self._tasks.append(_Task(kind, group, self._steer))

    def work(self) -> None:
        if not any(generation.phase is Phase.WRITING for generation in self._scheduler.running):
            self.start_steering()
        self._start_encoding()
        self._start_pondering()
        task = self._tasks.popleft()
        wanted = [
            generation for generation in task.generations if generation.phase is not Phase.DONE
        ]
        try:
            if wanted:
                next(task.slices)
                self._tasks.append(task)
        except StopIteration:
            pass
        except Exception as error:
            if len(task.generations) == 1:
                wanted[0].fail(error)
            else:
                # Alone, only the request at fault fails.
                self._tasks.extend(
                    _Task(task.kind, [generation], task.run) for generation in wanted
                )
        self._keep_pace()

    def _keep_pace(self) -> None:
        """A slice is timed by the host, and must not leave a long queue on the device."""
        previous, self._fence = self._fence, Fence(self._model.device)
        shared = any(g.phase in (Phase.READING, Phase.WRITING) for g in self._scheduler.running)
        (self._fence if shared else previous).wait()

    def _start_encoding(self) -> None:
        if any(task.kind == _ENCODING for task in self._tasks):
            return
        batch, budget = [], self._prompt_chunk
        for generation in self._scheduler.running:
            if generation.phase is Phase.ENCODING and budget > 0:
                batch.append(generation)
                budget -= len(generation.own.source) + len(generation.own.memory)
        if batch:
            self._tasks.append(_Task(_ENCODING, batch, self._encode))

    def _encode(self, generations: Sequence[Generation]) -> Iterator[None]:
        tracks = {track: g for g in generations for track in g.tracks if track.owns_source}
        guided = {track: memory for track in tracks if (memory := track.view.memory)}
        # A tagger may have had the same tokens encoded already.
        sources = {
            track: g.request.encoded.states
            for track, g in tracks.items()
            if g.request.encoded and track is g.own and track.source_tokens == g.request.prompt
        }
        unread = [track for track in tracks if track not in sources]
        feeds = [track.feed(track.source_tokens, track.source) for track in unread]
        feeds += [track.feed(memory.texts[0], track.memory) for track, memory in guided.items()]
        outputs = yield from self._model.encode(feeds)
        sources |= zip(unread, outputs, strict=False)
        guidance = dict(zip(guided, outputs[len(unread) :], strict=True))
        # A cancelled request's slots may belong to another by now.
        wanted = [generation for generation in generations if generation.phase is Phase.ENCODING]
        for track, generation in tracks.items():
            states = sources[track]
            if generation in wanted:
                if track in guided:
                    layers, encoded = guided[track].layers, guidance[track]
                    states = store_guidance(self._model, layers, states, encoded, track.memory)
                self._model.store_source(states, track.source, track.view.adapters)
        for generation in wanted:
            generation.phase = Phase.READING

    def _ready_to_ponder(self) -> list[Generation]:
        waiting = (g for g in self._scheduler.running if g.phase is Phase.PONDERING)
        return [g for g in waiting if g.pondering and g.pondering.is_ready]

    def _start_pondering(self) -> None:
        busy = {task.kind for task in self._tasks}
        for group in grouped(self._ready_to_ponder(), _pondering_kind):
            if (kind := _pondering_kind(group[0])) not in busy:
                self._tasks.append(_Task(kind, group, self._ponder))

    def _ponder(self, generations: Sequence[Generation]) -> Iterator[None]:
        searches: list[Any] = [generation.search for generation in generations]
        yield from searches[0].ponder(searches, [generation.own for generation in generations])
        for generation in generations:
            try:
                if generation.phase is Phase.PONDERING:
                    generation.resume()
            except Exception as error:
                generation.fail(error)

    def _steer(self, generations: Sequence[Generation]) -> Iterator[None]:
        generations = [
            generation for generation in generations if generation.phase is Phase.STEERING
        ]
        logits = torch.cat([self._logits[generation] for generation in generations])
        spans = spans_of(len(generation.rows) for generation in generations)
        places = dict(zip(generations, spans, strict=True))
        yield from prepare_gradients(self._model)

        steered, size = logits.clone(), self._model.vocabulary.size
        entries = [(generation, row) for generation in generations for row in generation.rows]
        for batch in _bounded_batches(entries):
            owners, rows = zip(*(entries[index] for index in batch), strict=True)
            group: Group[Any] = Group(rows, [generation.steering for generation in owners])
            feeds = [g.last_feed(row) for g, row in zip(owners, rows, strict=True)]
            past = Past(self._model, feeds, [g.own.prefix_length for g in owners])
            lines = upload(batch, logits.device)
            own = yield from group.methods[0].steer(group, past, logits[lines, :size])
            steered[:, :size].index_copy_(0, lines, own)

        waiting = [generation for generation in generations if generation.phase is Phase.STEERING]
        with torch.inference_mode():
            offers = [
                Offer(alike, *(torch.cat([t[places[g]] for g in alike]) for t in (logits, steered)))
                for alike in grouped(waiting, lambda generation: type(generation.search))
            ]
            choose_tokens(offers, logits.device)


def _steering_kind(generation: Generation) -> Hashable:
    control: GradientControl[Any] | None = generation.steering
    assert control
    return type(control), control.passes, control.batch_key


def _pondering_kind(generation: Generation) -> Hashable:
    assert generation.pondering
    return type(generation.pondering), generation.pondering.batch_key


def _bounded_batches(entries: Sequence[tuple[Generation, Row]]) -> Iterator[list[int]]:
    batch: list[int] = []
    for index in sorted(range(len(entries)), key=lambda index: len(entries[index][1].slots)):
        generation, row = entries[index]
        assert generation.steering
        places = (len(row.slots) + len(generation.own.source)) * generation.steering.passes
        if batch and (
            len(batch) == _MOST_STEERED_ROWS or places * (len(batch) + 1) > _MOST_STEERED_PLACES
        ):
            yield batch
            batch = []
        batch.append(index)
    yield batch
