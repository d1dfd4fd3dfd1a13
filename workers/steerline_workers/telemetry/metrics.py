"""The Prometheus metrics of generation.

A request is counted once under each of its methods, since their combinations are too many for
labels. It has exactly one of the kind `search`, so sums over that kind are totals.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from prometheus_client import Counter, Histogram
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from steerline.catalogue import Catalogue, traits_of
from steerline.v1.generation_pb2 import GenerateRequest, GenerateResponse
from steerline_workers.hosts.base import Host


class Labels(NamedTuple):
    model: str
    method: str
    kind: str


_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120)


def _seconds(name: str, meaning: str) -> Histogram:
    return Histogram(f"steerline_{name}_seconds", meaning, Labels._fields, buckets=_SECONDS)


CALLS = Counter("steerline_calls", "gRPC calls, by their status.", ["rpc", "code"])
SUGGESTIONS = Counter("steerline_suggestions", "Replies with queries.", ["variant", "fallback"])
_REQUESTS = Counter("steerline_requests", "Generations, by status.", [*Labels._fields, "code"])
_PROMPT_TOKENS = Counter("steerline_prompt_tokens", "Tokens read.", Labels._fields)
_GENERATED_TOKENS = Counter("steerline_generated_tokens", "Tokens written.", Labels._fields)
_QUEUE = _seconds("queue", "All of a request's time in which no engine was running it.")
_FIRST_TOKEN = _seconds("first_token", "From a request's arrival to its first token.")
_DURATION = _seconds("request", "From a request's arrival to its result.")
_BATCH = Histogram(
    "steerline_batch_size",
    "The requests that a model was running when one of them finished.",
    Labels._fields,
    buckets=[2**power for power in range(10)],
)


def labels_of(request: GenerateRequest, catalogue: Catalogue) -> list[Labels]:
    """For a valid request, with its search first."""
    search, controls = catalogue.resolve(request.methods)
    return [
        Labels(request.model, traits_of(search).name, "search"),
        *(Labels(request.model, traits_of(control).name, "control") for control in controls),
    ]


def count_request(labels: Sequence[Labels], code: str) -> None:
    for each in labels:
        _REQUESTS.labels(*each, code).inc()


def count_result(labels: Sequence[Labels], result: GenerateResponse, seconds: float) -> None:
    queue = max(0, seconds - result.compute_time.ToNanoseconds() / 1e9)
    first_token = queue + result.first_token_time.ToNanoseconds() / 1e9
    for each in labels:
        _PROMPT_TOKENS.labels(*each).inc(result.prompt_tokens)
        _GENERATED_TOKENS.labels(*each).inc(result.generated_tokens)
        _QUEUE.labels(*each).observe(queue)
        _FIRST_TOKEN.labels(*each).observe(first_token)
        _DURATION.labels(*each).observe(seconds)


def count_batch(request: GenerateRequest, catalogue: Catalogue, size: int) -> None:
    for each in labels_of(request, catalogue):
        _BATCH.labels(*each).observe(size)


class Loads(Collector):
    """What a host's models are doing at the time of a scrape."""

    def __init__(self, host: Host) -> None:
        self._host = host

    def collect(self) -> Iterator[GaugeMetricFamily]:
        running = _by_model("running_requests", "Requests in the model's batch.")
        waiting = _by_model("waiting_requests", "Requests that wait for rows or cache.")
        reserved = _by_model("cache_reserved_tokens", "Cache that running requests hold.")
        capacity = _by_model("cache_tokens", "The model's share of the cache budget.")
        for model in self._host.models:
            running.add_metric([model.name], model.load.running_requests)
            waiting.add_metric([model.name], model.load.waiting_requests)
            reserved.add_metric([model.name], model.load.reserved_cache_tokens)
            capacity.add_metric([model.name], model.cache_tokens)
        yield from (running, waiting, reserved, capacity)


def _by_model(name: str, meaning: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"steerline_{name}", meaning, labels=["model"])
