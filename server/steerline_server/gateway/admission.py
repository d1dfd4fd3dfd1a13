"""Refuses a request at once if load would make it miss its deadline.

Requests share each forward pass, so one that is bound to be late slows all the others for nothing.
The estimate rests on what this gateway sees of like requests, and so suits every host.
"""

import math
import time
from collections import defaultdict, deque
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from grpc import StatusCode

from steerline.errors import SteerlineError
from steerline.v1.generation_pb2 import GenerateRequest

_FEWEST_SAMPLES, _MOST_SAMPLES = 4, 100
# Requests of one length finish in waves, and the unlucky in each must still be in time.
_QUANTILE = 0.85
# So many are always let in, or the estimate could not recover.
_FEW = 4
# Until requests take this share of their time, there is no overload: a burst just fills a batch.
_STRAINED = 0.4
_MARGIN = 0.8
# One that was cut off would have taken longer still.
_UNFINISHED = 1.5


class Work(NamedTuple):
    doer: str
    """What takes the time, for the refusal's message."""
    kind: Hashable = None
    """The work of one doer and kind takes about as long for each unit of its size."""
    size: int = 1


def work_of(request: GenerateRequest) -> Work:
    methods = frozenset(m.custom.type_url or m.WhichOneof("method") for m in request.methods)
    # Lengths within a factor of four. A short request's time is mostly its prompt and its wait.
    length = (request.max_tokens.bit_length() - 1) // 2
    return Work(request.model, (request.priority, methods, length), request.max_tokens)


class Admission:
    def __init__(self) -> None:
        self._flows: defaultdict[object, _Flow] = defaultdict(_Flow)

    @contextmanager
    def admit(self, work: Work, seconds_left: float | None) -> Iterator["Ticket"]:
        flow = self._flows[key := (work.doer, work.kind)]
        if seconds_left is not None:
            flow.refuse_if_late(work, seconds_left)
        ticket, start, load = Ticket(), time.monotonic(), flow.count(1)
        flow.starts[ticket] = start
        try:
            yield ticket
        except SteerlineError:
            ticket.has_failed = True
            raise
        finally:
            del flow.starts[ticket]
            seconds, load = time.monotonic() - start, flow.count(-1) - load
            if seconds and not ticket.has_failed:
                flow.learn(start, seconds / work.size, load / seconds, ticket.is_finished)
            if not flow.in_flight and not flow.pace:
                del self._flows[key]


class Ticket:
    is_finished = has_failed = False


class _Sample(NamedTuple):
    end: float
    pace: float
    pace_per_request: float


class _Flow:
    """The requests of one doer and kind."""

    def __init__(self) -> None:
        self.in_flight = 0
        self.starts: dict[Ticket, float] = {}
        self.pace = 0.0
        """Seconds for each unit of a request's size, waiting included."""
        self._pace_per_request = 0.0
        self._samples: deque[_Sample] = deque(maxlen=_MOST_SAMPLES)
        self._request_seconds, self._counted = 0.0, time.monotonic()

    def count(self, change: int) -> float:
        """Returns the integral of `in_flight` over time."""
        now = time.monotonic()
        self._request_seconds += self.in_flight * (now - self._counted)
        self.in_flight, self._counted = self.in_flight + change, now
        return self._request_seconds

    def learn(self, start: float, pace: float, mean_in_flight: float, is_finished: bool) -> None:
        pace *= 1 if is_finished else _UNFINISHED
        # One that was given up early says nothing.
        if is_finished or pace > _MARGIN * self.pace:
            samples = self._samples
            samples.append(_Sample(time.monotonic(), pace, pace / max(1, mean_in_flight)))
            # Older ones would hold the engine back long after a slow spell.
            while len(samples) > _FEWEST_SAMPLES and samples[0].end < start:
                samples.popleft()
            place = int(_QUANTILE * len(samples))
            self.pace = sorted(each.pace for each in samples)[place]
            self._pace_per_request = sorted(each.pace_per_request for each in samples)[place]

    def refuse_if_late(self, work: Work, seconds_left: float) -> None:
        # Little's law: at full throughput, latency grows with the number in flight.
        expected = self._pace_per_request * (self.in_flight + 1) * work.size
        # Those that are still running show an overload before any that has finished.
        longest_wait = time.monotonic() - next(iter(self.starts.values()), math.inf)
        is_strained = max(self.pace * work.size, longest_wait) > _STRAINED * seconds_left
        if self.in_flight >= _FEW and is_strained and expected > _MARGIN * seconds_left:
            raise SteerlineError(
                StatusCode.RESOURCE_EXHAUSTED,
                f"beside {self.in_flight} others, this request would take {work.doer} about "
                f"{expected:.2g} s, and its deadline leaves {seconds_left:.2g} s; retry later",
            )
