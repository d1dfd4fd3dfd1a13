"""Evaluators that run apart, and get their text from the tests' one engine."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest

from steerline import Client, SteerlineError
from tests.server.gateway import Gateway, serving

METRIC_PLUGIN = str(Path(__file__).with_name("metric_plugin.py"))


@pytest.fixture(scope="session")
def start_evaluator(gateway, tiny_models):
    def start(database: str, *arguments: str, **variables: str):
        return serving(
            *("--only=evaluator", f"--generator={gateway.address}", "--job-lease-seconds=1"),
            *(f"--model={tiny_models['gpt2']}", f"--metric-plugin={METRIC_PLUGIN}", *arguments),
            STEERLINE_DATABASE=database,
            **variables,
        )

    return start


@pytest.fixture(scope="session")
def evaluator_server(start_evaluator, shared_database) -> Iterator[Gateway]:
    with start_evaluator(shared_database) as served:
        yield served


@pytest.fixture
def evaluator(evaluator_server):
    with Client(evaluator_server.address) as client:
        yield client.evaluator


@pytest.fixture
def fresh():
    """Makes names that no other test has."""
    return lambda: f"n{uuid.uuid4().hex[:12]}"


@contextmanager
def refused(code: str, phrase: str) -> Iterator[None]:
    with pytest.raises(SteerlineError) as raised:
        yield
    assert (raised.value.code.name, phrase in raised.value.message) == (code, True), raised.value


def outputs_of(evaluator, run: str) -> list[tuple]:
    """Each output's prompt id, variant, sample, seed and text."""
    return [
        (row.prompt.id, output.variant, output.sample, output.seed, output.text)
        for row in evaluator.list_run_rows(run)
        for output in row.outputs
    ]


def progress(job) -> list[tuple[int, int, int]]:
    return [(step.done_count, step.total_count, step.failed_count) for step in job.steps]
