"""One request's course through the engine: its cache slots, its rows and its result."""

import time
from collections import Counter
from collections.abc import Sequence
from enum import Enum, auto
from typing import Any

import numpy as np
from google.protobuf.duration_pb2 import Duration

from steerline.catalogue import traits_of
from steerline.v1.engine_pb2 import EngineEvent
from steerline.v1.generation_pb2 import (
    PRIORITY_BATCH,
    GenerateResponse,
    Output,
    Priority,
)
from steerline_workers.engine.model.cache import Cache
from steerline_workers.engine.model.feeds import Branches, Feed
from steerline_workers.engine.model.slots import Slots
from steerline_workers.engine.outbox import Outbox, failure_of
from steerline_workers.engine.rows import Candidate, Request, Row
from steerline_workers.engine.tracks import Track
from steerline_workers.methods.base import GradientControl, LookAheadSearch, PonderingSearch, Search


class Phase(Enum):
    WAITING = auto()
    ENCODING = auto()
    READING = auto()
    """Part of the prompt is still to be read."""
    WRITING = auto()
    STEERING = auto()
    """Its logits wait for a costly control."""
    PONDERING = auto()
    """Its next rows wait for a costly search."""
    DONE = auto()


class Generation:
    def __init__(
        self,
        request_id: str,
        request: Request,
        search: Search[Any],
        own: Track,
        priority: Priority.ValueType,
        stream_interval: float | None,
    ) -> None:
        self.id, self.request, self.search = request_id, request, search
        self.model = request.view.model
        self.is_live = priority != PRIORITY_BATCH
        self.width = search.width
        self.looks_ahead = isinstance(search, LookAheadSearch)
        self.pondering = search if isinstance(search, PonderingSearch) else None
        self.steering = next((c for c in request.controls if isinstance(c, GradientControl)), None)
        parts = [part for control in request.controls for part in control.parts if part.stage]
        self.scoring = sorted(parts, key=lambda part: part.stage or 0)
        self.phase = Phase.WAITING
        self.rows: list[Row] = []
        """The unfinished ones."""
        self.trials: Sequence[Candidate] = ()
        """For a search that looks ahead, the tokens that may follow its one row."""
        self.trial_slots: Sequence[int] = ()

        self.own, self.guides = own, request.guides
        self.tracks = [self.own, *self.guides]
        reads_states = bool(self.steering and self.steering.reads_states)
        self.own.keeps_states = self.looks_ahead or reads_states
        memory = request.view.memory
        self.is_foreseeable = not (self.guides or self.pondering or request.view.adapters or memory)
        self.chooses_late = bool(self.steering or (self.guides and self.looks_ahead))
        """Whether its controls must wait until the host knows the step's other results."""

        # A request reserves all that it could need, so that it never stalls once it has begun.
        kept = 1 if self.looks_ahead else self.width
        trials = self.width * (1 + self.model.runs_ahead) if self.looks_ahead else 0
        self._written = kept * (request.max_tokens - 1) + trials
        # A search's own tensors count against the cache's budget, as slots that are never written.
        scratch = self.pondering.scratch_bytes if self.pondering else 0
        self._scratch = -(-scratch // self.model.cache.geometry.bytes_per_slot)
        self.slots_needed: Counter[Cache] = Counter({self.model.cache: self._scratch})
        for track in self.tracks:
            source = len(track.source_tokens) * track.owns_source
            self.slots_needed[track.model.cache] += source + track.length + self._written
        self._remembered = sum(map(len, memory.texts)) if memory else 0
        self.slots_needed[self.model.cache] += self._remembered

        self._spare_slots: list[int] = []
        self._parents: list[Row] = []
        self._finished: list[Row] = []
        streams = traits_of(search.params).streams
        self._outbox = Outbox(request_id, request, stream_interval, streams=streams)
        self._spent_before = request.encoded.seconds if request.encoded else 0
        self._arrived = self._admitted = time.monotonic() - self._spent_before
        self._first_token = 0.0

    @property
    def tokens_left(self) -> int:
        return self.request.max_tokens - len(self.rows[0].tokens) - bool(self.trials)

    @property
    def reads_after_next_token(self) -> bool:
        """A text's last token is not read, unless it has to be tried."""
        return self.tokens_left > (not self.looks_ahead)

    def admit(self) -> None:
        self._admitted = time.monotonic() - self._spent_before
        for track in self.tracks:
            cache, count = track.model.cache, len(track.source_tokens)
            track.source = cache.reserve(count) if track.owns_source else self.own.source
            track.slots = cache.reserve(track.length + self._written)
        self._scratch_slots = self.model.cache.reserve(self._scratch)
        if memory := self.own.view.memory:
            self.own.admit_memory(memory, self.model.cache.reserve(self._remembered))
        self._spare_slots = self.own.slots[self.own.length :][::-1].tolist()
        self.phase = Phase.ENCODING if self.model.has_encoder else Phase.READING
        try:
            self._reused, *_ = [track.fill(self.request.owner) for track in self.tracks]
        except Exception as error:
            # Copies take memory, and any request's end may have let this one in.
            self.fail(error)

    def release(self) -> None:
        self.model.cache.release(self.own.memory)
        self.model.cache.release(self._scratch_slots)
        for track in self.tracks:
            # Only a first token shows that the whole prompt was read without a fault.
            if self._first_token:
                track.offer(self.request.owner)
            track.model.cache.release(track.slots)
            if track.owns_source:
                track.model.cache.release(track.source)

    def read_prompt(self, most: int) -> dict[Track, Feed]:
        """The next chunks of the prompt. With the last, the request gets its first rows.

        All tracks end in the same pass, so that their first logits come together.
        """
        longest = max(track.unread for track in self.tracks)
        left = max(longest - max(most // len(self.tracks), 1), 0)
        feeds = {track: track.read_opening(left) for track in self.tracks if track.unread > left}
        if not left:
            slots = feeds[self.own].slots
            self.rows = [Row(self.request, i, slots) for i in range(self.search.starting_rows)]
            self.phase = Phase.WRITING
        return feeds

    def read_rows(self) -> list[Feed]:
        """Gives a slot to each trial, or else to each row's newest token."""
        if self.trials:
            self.trial_slots = self._take_slots(len(self.trials))
            pairs = zip(self.trials, self._trial_pasts(), strict=True)
            return [self.own.feed((trial.token,), slots) for trial, slots in pairs]
        for row in self.rows:
            row.slots = _appended(row.slots, self._spare_slots.pop())
        return [self.last_feed(row) for row in self.rows]

    def branch(self, guesses: range) -> Branches:
        """Sets slots aside for the rows or trials that are about to come from the present ones."""
        self._parents = self.rows
        pasts = [self._trial_pasts().ravel()] if self.trials else [row.slots for row in self.rows]
        length = len(self.rows[0].slots) + bool(self.trials)
        slots = self._take_slots(len(guesses))
        return Branches(pasts, length, slots, guesses, self.own.source, self.looks_ahead)

    def take_branches(
        self, slots: Sequence[int], parents: Sequence[int], tokens: Sequence[int]
    ) -> Sequence[int] | None:
        """Which branch each row or trial is, so that it counts as read; None if one is missing."""
        taken = self._find_trials(tokens) if self.trials else self._find_rows(parents, tokens)
        if taken is None:
            self._spare_slots += slots
        elif self.trials:
            self.trial_slots = slots[: len(taken)]
        else:
            for row, index in zip(self.rows, taken, strict=True):
                row.slots = _appended(row.slots, slots[index])
        if taken and len(taken) < len(slots):
            self._spare_slots += [slot for index, slot in enumerate(slots) if index not in taken]
        return taken

    def last_feed(self, row: Row) -> Feed:
        return self.own.feed(row.tokens[-1:] or self.own.opening[-1:], row.slots)

    def tried_rows(self, most: int | None = None) -> list[Row]:
        """The rows as each trial would leave them, or as they are if there is none."""
        if not self.trials:
            return self.rows
        return [self.rows[0].extend(trial) for trial in self.trials[:most]]

    def keep_trial(self, index: int) -> None:
        row, slots = self.rows[0].extend(self.trials[index]), self.trial_slots
        row.slots = _appended(row.slots, slots[index])
        self._spare_slots += (*slots[:index], *slots[index + 1 :])[::-1]
        self.trials = self.trial_slots = ()
        for guide in self.guides:
            guide.states = guide.states[index : index + 1]
        self._settle([row])

    def advance(self, candidates: Sequence[Sequence[Candidate]]) -> None:
        self.phase = Phase.WRITING
        if self.looks_ahead:
            self.trials = candidates[0][: self.width]
            return
        rows = self.search.advance(self.rows, candidates)
        if len(rows) > self.width:
            raise ValueError(f"the search made {len(rows)} rows, more than its width")
        if self.pondering and self.pondering.is_pondering:
            self.phase = Phase.PONDERING
        else:
            self._settle(rows)

    def resume(self) -> None:
        """After a round of pondering."""
        assert self.pondering
        if not self.pondering.is_pondering:
            self.phase = Phase.WRITING
            self._settle(self.pondering.conclude())

    def fail(self, error: Exception) -> None:
        self.phase, self._outbox.outcome = Phase.DONE, failure_of(error, self.id)

    def news(self, now: float) -> EngineEvent | None:
        """What the caller should hear now."""
        return self._outbox.news(now, self.rows, self._finished)

    def next_slots(self, count: int) -> list[int]:
        """Those that are taken next, in order. There may be fewer."""
        return self._spare_slots[: -count - 1 : -1]

    def _take_slots(self, count: int) -> list[int]:
        slots = self.next_slots(count)
        del self._spare_slots[-count:]
        return slots

    def _trial_pasts(self) -> Slots:
        """[trials, slots]."""
        shared = self.rows[0].slots
        pasts = np.empty((len(self.trials), len(shared) + 1), np.int32)
        pasts[:, :-1], pasts[:, -1] = shared, self.trial_slots
        return pasts

    def _find_trials(self, tokens: Sequence[int]) -> range | None:
        wanted = [trial.token for trial in self.trials]
        return range(len(wanted)) if tokens[: len(wanted)] == wanted else None

    def _find_rows(self, parents: Sequence[int], tokens: Sequence[int]) -> list[int] | None:
        if len(self._parents) == len(self.rows) == len(tokens) == 1:
            return [0] if self.rows[0].tokens[-1] == tokens[0] else None
        # A new row shares its parent's array of slots, and samples share their prompt's.
        unused = {
            (self._parents[parent].index, id(self._parents[parent].slots), token): index
            for index, (parent, token) in enumerate(zip(parents, tokens, strict=True))
        }
        found = [unused.pop((row.index, id(row.slots), row.tokens[-1]), -1) for row in self.rows]
        return None if -1 in found else found

    def _settle(self, rows: Sequence[Row]) -> None:
        self._first_token = self._first_token or time.monotonic()
        self.rows = [row for row in rows if not row.finish]
        if len(self.rows) < len(rows):
            self._finished += [row for row in rows if row.finish]
        if not self.rows:
            self._outbox.outcome, self.phase = self._result(), Phase.DONE

    def _result(self) -> GenerateResponse:
        outputs = [
            Output(
                text=self.request.vocabulary.clean_up(row.text, finished=True),
                score=score,
                log_prob=row.log_prob,
                finish_reason=row.finish,
                token_ids=row.tokens,
                findings=self.search.findings(row),
            )
            for row, score in self.search.results(self._finished)[: self.request.n]
        ]
        return GenerateResponse(
            outputs=outputs,
            model=self.model.tuned_from or self.model.name,
            seed=self.request.seed,
            prompt_tokens=len(self.request.prompt),
            reused_prompt_tokens=min(self._reused, len(self.request.prompt)),
            generated_tokens=sum(len(output.token_ids) for output in outputs),
            queue_time=duration(self._admitted - self._arrived),
            compute_time=duration(time.monotonic() - self._admitted),
            first_token_time=duration(self._first_token - self._admitted),
            request_id=self.id,
        )


def _appended(slots: Slots, slot: int) -> Slots:
    longer = np.empty(len(slots) + 1, np.int32)
    longer[:-1], longer[-1] = slots, slot
    return longer


def duration(seconds: float) -> Duration:
    return Duration(seconds=int(seconds), nanos=int(seconds % 1 * 1e9))
