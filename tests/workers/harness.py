"""Drives an engine in this process, and compares what it returns with the oracles."""

import itertools
import os
import warnings
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from tempfile import TemporaryDirectory

import pytest
from hypothesis import HealthCheck, Phase, settings

from steerline.catalogue import pack
from steerline.v1.engine_pb2 import Failure
from steerline.v1.generation_pb2 import GenerateRequest, ModelLoad
from steerline_workers.config import EngineConfig
from steerline_workers.engine.engine import Engine
from tests import tiny_models
from tests.oracles.generate import by_oracle, by_transformers
from tests.oracles.stock import Stock
from tests.tiny_controllers import Controllers
from tests.workers import script

DEVICE = os.environ["TEST_DEVICE"]
FAMILIES = list(tiny_models.FAMILIES)
LONG = "The rocket left the planet for a distant star, and the moon rose over the quiet harbour."
PROMPTS = ["The cat sat on the mat", "a", "今天天气很好，我们去", LONG]
MOST_STEPS = 100_000
SHELF = TemporaryDirectory()

_ids = map(str, itertools.count())


def examples(count):
    """The same examples on every run."""
    return settings(
        max_examples=count,
        derandomize=True,
        deadline=None,
        database=None,
        phases=[Phase.explicit, Phase.generate],
        suppress_health_check=[HealthCheck.too_slow],
    )


def start(*models, **changes):
    usual = {"precision": "float32", "threads": 1, "cache_size": 64 << 20, "stream_interval": 0}
    usual |= {"plugins": [script.__name__], "device": DEVICE, "max_rows": 64, "compile": False}
    usual |= {"controller_cache": SHELF.name, "max_waiting": 512}
    return Engine(EngineConfig(models=list(models), **usual | changes))


def ask(prompt, *methods, max_tokens=12, **fields):
    methods = [pack(method) for method in methods]
    return GenerateRequest(prompt=prompt, methods=methods, max_tokens=max_tokens, **fields)


def tokens_of(reply):
    return [tuple(output.token_ids) for output in reply.outputs]


def texts_of(reply):
    return [output.text for output in reply.outputs]


@dataclass
class Call:
    """All that the engine has said about one request."""

    id: str
    request: GenerateRequest
    pieces: dict = field(default_factory=lambda: defaultdict(list))
    outcome: object = None

    @property
    def reply(self):
        assert self.outcome is not None and not isinstance(self.outcome, Failure), self.request
        return self.outcome

    @property
    def streamed(self):
        return ["".join(self.pieces[index]) for index in range(len(self.reply.outputs))]


class Served:
    """One model of an engine."""

    def __init__(self, engine, name=None):
        self.engine, self.name = engine, name or engine.models[0].name
        self._calls = {}

    @cached_property
    def stock(self):
        stock = Stock(self.name)
        stock.controllers = self.controllers
        return stock

    @cached_property
    def controllers(self):
        return Controllers(self.name, self.info.encoder_decoder, SHELF.name)

    @property
    def info(self):
        return next(model for model in self.engine.models if model.name == self.name)

    def script(self, *parts):
        """A control that dictates a text, with a break between tokens after each part."""
        stock, encode = self.stock, self.stock.tokenizer.encode
        first = stock.special.forced_bos_token_id
        tokens = [token for part in parts for token in encode(part, add_special_tokens=False)]
        return script.Script(tokens=[*([] if first is None else [first]), *tokens, stock.end])

    def submit(self, request, *, stream=False):
        call = Call(next(_ids), GenerateRequest(model=self.name))
        call.request.MergeFrom(request)
        for params in map(self.engine.catalogue.unpack, request.methods):
            if name := getattr(params, "controller", None):
                call.request.controller_digests[name] = self.controllers[name].stem
        self._calls[call.id] = call
        self.engine.submit(call.id, call.request, stream=stream)
        return call

    def cancel(self, call):
        self._calls.pop(call.id, None)
        self.engine.cancel(call.id)

    def step(self):
        report = self.engine.step()
        for event in report.events:
            assert event.request_id in self._calls, "an event after the end or a cancel"
            call = self._calls[event.request_id]
            for piece in event.update.pieces:
                call.pieces[piece.index].append(piece.text)
            if event.HasField("failure") or event.update.HasField("result"):
                call.outcome = event.failure if event.HasField("failure") else event.update.result
                del self._calls[call.id]
        return report

    def drain(self):
        """Steps until all is done and every slot is back, and returns the number of steps."""
        steps = 0
        while self.engine.busy:
            self.step()
            steps += 1
            assert steps < MOST_STEPS
        assert not self._calls
        for model in self.engine.models:
            assert not any(getattr(model.load, each.name) for each in ModelLoad.DESCRIPTOR.fields)
        return steps

    def together(self, requests, *, stream=False):
        calls = [self.submit(request, stream=stream) for request in requests]
        self.drain()
        return calls

    def run(self, request):
        return self.together([request])[0].reply

    def refusal(self, request):
        """The message of a request that is refused without ever being queued."""
        call = self.submit(request)
        load = self.info.load
        self.drain()
        assert load.running_requests == load.waiting_requests == 0
        assert call.outcome.code == "INVALID_ARGUMENT"
        return call.outcome.message

    def check(self, requests, *, transformers=False):
        """Runs requests together, compares each with its reference, and returns the replies."""
        calls = self.together(requests)
        self.compare(calls, transformers=transformers)
        return [call.reply for call in calls]

    def compare(self, calls, *, transformers=False):
        """A near-tie excuses one request at most, and never the only one."""
        equals = _equals_transformers if transformers else _equals_oracle
        equal = sum(equals(self.stock, call.request, call.reply) for call in calls)
        assert equal >= max(len(calls) - 1, 1)


def _equals_oracle(stock, request, reply):
    expected = by_oracle(stock, request)
    if tokens_of(reply) != [each.tokens for each in expected]:
        return _excuse(request, tokens_of(reply), [each.tokens for each in expected], expected)
    for output, each in zip(reply.outputs, expected, strict=True):
        assert (output.text, output.finish_reason) == (each.text, each.finish_reason), request
        assert output.log_prob == pytest.approx(each.log_prob, abs=1e-3), request
        assert each.score is None or output.score == pytest.approx(
            each.score, rel=1e-4, abs=1e-3
        ), request
    return True


def _equals_transformers(stock, request, reply):
    tokens, scores = by_transformers(stock, request)
    if tokens_of(reply) != tokens:
        return _excuse(request, tokens_of(reply), tokens, by_oracle(stock, request))
    if scores:
        assert [each.score for each in reply.outputs] == pytest.approx(scores, rel=1e-4, abs=1e-4)
    return True


def _excuse(request, got, wanted, expected):
    assert len(got) == len(wanted), request
    for ours, theirs, each in zip(got, wanted, expected, strict=True):
        steps = enumerate(itertools.zip_longest(ours, theirs))
        if next((step for step, (a, b) in steps if a != b), None) not in each.ties:
            assert ours == theirs, request
    warnings.warn("a near-tie changed a token", stacklevel=1)
    return False
