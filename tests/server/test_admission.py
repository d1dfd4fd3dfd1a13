"""Admission in front of a simulated engine, on a simulated clock, so that no test is timed."""

import random
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, field
from statistics import fmean
from types import SimpleNamespace

import pytest

from steerline import SteerlineError
from steerline.v1.generation_pb2 import GenerateRequest
from steerline_server.gateway import admission

ROWS, TOKENS = 64, 24


def step_seconds(rows: int, prompts: float) -> float:
    """About what distilgpt2 takes on one core."""
    return 0.012 + 0.0016 * rows + 0.02 * prompts


PEAK = ROWS / step_seconds(ROWS, ROWS / TOKENS) / TOKENS


@dataclass
class Call:
    due: float
    size: int
    tokens: int
    ticket: admission.Ticket | None = None
    stack: ExitStack = field(default_factory=ExitStack)


class Simulation:
    """Runs ROWS requests at once, lets as many wait, and drops each at its deadline."""

    def __init__(self, monkeypatch) -> None:
        self.now, self.draw, self.calls = 0.0, random.Random(0), []
        monkeypatch.setattr(admission, "time", SimpleNamespace(monotonic=lambda: self.now))
        self.gate = admission.Admission()

    def offer(self, load, seconds, deadline, lengths=(TOKENS,), burst=0, slowdown=1) -> Counter:
        """`load` and the counts by outcome are shares of the peak throughput."""
        self.outcomes, end, arrival = Counter(), self.now + seconds, self.now
        for _ in range(burst):
            self._arrive(deadline, TOKENS)
        while self.now < end:
            running = self.calls[:ROWS]
            starting = sum(call.tokens == call.size for call in running)
            noise = self.draw.uniform(0.7, 1.3) * slowdown
            stepped = self.now + step_seconds(len(running), starting) * noise
            while arrival < stepped:
                self.now = arrival
                self._arrive(deadline, self.draw.choice(lengths))
                arrival += self.draw.expovariate(load * PEAK * TOKENS / fmean(lengths))
            self.now = stepped
            for call in running:
                call.tokens -= 1
            self._end_calls()
        return Counter({name: n / (PEAK * seconds * TOKENS) for name, n in self.outcomes.items()})

    def _arrive(self, deadline, tokens) -> None:
        call = Call(self.now + deadline, tokens, tokens)
        try:
            with call.stack as stack:
                work = admission.work_of(GenerateRequest(max_tokens=tokens))
                call.ticket = stack.enter_context(self.gate.admit(work, deadline))
                if len(self.calls) == 2 * ROWS:
                    raise SteerlineError(admission.StatusCode.RESOURCE_EXHAUSTED, "full")
                call.stack = stack.pop_all()
            self.calls.append(call)
        except SteerlineError:
            assert self.calls, "refused by an idle engine"
            self.outcomes["refused"] += tokens

    def _end_calls(self) -> None:
        for call in [call for call in self.calls if not call.tokens or self.now > call.due]:
            call.ticket.is_finished = self.now <= call.due
            self.outcomes["in time" if call.ticket.is_finished else "late"] += call.size
            call.stack.close()
            self.calls.remove(call)


@pytest.fixture
def engine(monkeypatch):
    simulation = Simulation(monkeypatch)
    simulation.offer(0.9, seconds=20, deadline=60)
    return simulation


def test_three_times_its_capacity_keeps_an_engine_busy_with_work_that_is_in_time(engine):
    outcomes = engine.offer(3, seconds=60, deadline=5)
    assert outcomes["in time"] > 0.9 and outcomes["late"] < 0.05


def test_a_slow_spell_is_soon_forgotten(engine):
    engine.offer(0.1, seconds=60, deadline=10, slowdown=8)
    assert engine.offer(3, seconds=20, deadline=5)["in time"] > 0.8


def test_no_load_that_the_engine_can_bear_is_refused(engine):
    assert not engine.offer(0.6, seconds=60, deadline=5)["refused"]
    engine.offer(0.05, seconds=30, deadline=5)
    assert not engine.offer(0.01, seconds=6, deadline=5, burst=ROWS)["refused"]


def test_short_requests_do_not_get_long_ones_refused(engine):
    assert engine.offer(0.4, seconds=120, deadline=10, lengths=[1, 1, 1, 200])["refused"] < 0.02
