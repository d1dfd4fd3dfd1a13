"""Turns a request into a generation, or refuses it, before any model runs."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import Message
from google.protobuf.wrappers_pb2 import Int32Value

from steerline.catalogue import Catalogue, traits_of
from steerline.errors import invalid, prefixed
from steerline.v1.generation_pb2 import GenerateRequest
from steerline.v1.methods_pb2 import Require
from steerline_workers.config import Limits
from steerline_workers.engine.contests import Contest
from steerline_workers.engine.controllers import Controller
from steerline_workers.engine.generation import Generation
from steerline_workers.engine.library import Library
from steerline_workers.engine.model.model import Model
from steerline_workers.engine.prompts import check_length, read_prompt
from steerline_workers.engine.rows import Encoded, Request
from steerline_workers.engine.tracks import Track, View
from steerline_workers.methods.base import Control, Method, Search
from steerline_workers.methods.ends import Ends
from steerline_workers.methods.opening import Opening
from steerline_workers.methods.trained import Judging, Reranker, Trained
from steerline_workers.plugins import load_methods


class Submission(NamedTuple):
    """A request as it came, with the controllers that it names."""

    id: str
    message: GenerateRequest
    stream: bool
    controllers: Mapping[str, Controller]
    whole_models: Sequence[Controller]
    """Those that must be loaded for the request to be accepted. A classifier loads apart."""


class Intake:
    def __init__(self, plugins: Sequence[str], stream_interval: float) -> None:
        self._stream_interval = stream_interval
        methods, plugin_files = load_methods(plugins)
        self.catalogue = Catalogue(plugin_files)
        self._methods = {traits_of(method.params_type).name: method for method in methods}

    def receive(
        self, request_id: str, message: GenerateRequest, stream: bool, library: Library
    ) -> Submission:
        controllers = library.controllers(message.controller_digests)
        named: list[Any] = [
            params
            for params in map(self.catalogue.unpack, message.methods if controllers else ())
            if issubclass(method := self._method(params), Trained)
            if not issubclass(method, Judging)
        ]
        used = [controllers[params.controller] for params in named if params.controller]
        whole = [controller for controller in used if controller.weights.is_whole_model]
        return Submission(request_id, message, stream, controllers, whole)

    def accept(
        self, submission: Submission, model: Model, library: Library, encoded: Encoded | None
    ) -> Generation | Contest:
        request_id, message, stream, controllers, _ = submission
        search_params, given = self.catalogue.resolve(message.methods)
        control_params = self._in_order(self._with_required_words(given))

        def start(entry_id: str, n: int, interval: float | None, rank: int | None) -> Generation:
            settings = message.max_tokens, message.min_tokens, n, message.seed
            request = Request(
                View(model), *settings, controllers, library.classifier, message.owner
            )
            request.encoded = encoded
            search = self._method(search_params)(search_params, request)
            request.controls = [self._method(each)(each, request) for each in control_params]
            track = _prepare(request, search, message, rank)
            return Generation(entry_id, request, search, track, message.priority, interval)

        reranking: Any = next((p for p in given if issubclass(self._method(p), Reranker)), None)
        if reranking is None:
            return start(request_id, message.n, self._stream_interval if stream else None, None)
        plans = enumerate(_candidates(search_params, reranking.candidates))
        entries = [start(f"{request_id}/{at}", n, None, rank) for at, (n, rank) in plans]
        return Contest(request_id, entries, message.n, stream)

    def _method(self, params: Message) -> Any:
        return self._methods[traits_of(params).name]

    def _with_required_words(self, controls: list[Message]) -> list[Message]:
        """One `require` takes them all, as two would not leave room for each other's words."""
        words = [word for each in controls for word in self._method(each).required_words(each)]
        if not words:
            return controls
        joined = Require(words=words)
        for given in (each for each in controls if isinstance(each, Require)):
            joined.MergeFrom(given)
        return [joined, *(each for each in controls if not isinstance(each, Require))]

    def _in_order(self, controls: list[Message]) -> list[Message]:
        """The same whatever order a request lists them in, also where it repeats a method."""
        order = list(self._methods)
        return sorted(
            controls, key=lambda each: (order.index(traits_of(each).name), each.SerializeToString())
        )


def _prepare(
    request: Request, search: Search[Any], message: GenerateRequest, rank: int | None
) -> Track:
    """Gives the request its view, its prompt and the engine's own controls."""
    controls = request.controls
    for control in controls:
        with _naming(control):
            request.view = control.condition(request.view)
    vocabulary = request.vocabulary
    if request.min_tokens or vocabulary.forced_first or vocabulary.forced_last:
        controls.append(Ends(Empty(), request))
    if rank is not None:
        controls.append(Opening(Int32Value(value=rank), request))
    request.stoppers = [each for each in controls if type(each).stops is not Control.stops]

    read_prompt(message, request)
    check_length(track := Track(request.view, request.prompt), message)
    for method in (*controls, search):
        with _naming(method):
            method.prepare()
    if request.view is not track.view:
        check_length(track := Track(request.view, request.prompt), message)
    for guide in request.guides:
        check_length(guide, message)
    return track


def check_cost(generations: Sequence[Generation], limits: Limits) -> None:
    """Of those that one request became, which are all alike."""
    first = generations[0]
    width, max_tokens = first.width * len(generations), first.request.max_tokens
    passes = len(first.tracks) + (first.steering.passes if first.steering else 0)
    passes += first.pondering.passes if first.pondering else 0
    if first.width > limits.max_rows:
        raise invalid(f"a request may use {limits.max_rows} rows (n, beams or k), got {width}")
    if (cost := width * max_tokens * passes) > limits.max_cost:
        raise invalid(
            f"a request may cost {limits.max_cost}, got {cost}: {width} rows (n, beams or k) "
            f"× {max_tokens} max_tokens × {passes} model passes for each token"
        )
    for cache, needed in first.slots_needed.items():
        if needed > cache.capacity:
            raise invalid(
                f"max_tokens: with the prompt and {first.width} rows (n, beams or k), it needs "
                f"{needed} tokens of cache, and this model's cache holds "
                f"{cache.capacity}; ask for less, or raise the server's cache_size"
            )


def _candidates(search: Message, count: int) -> Iterator[tuple[int, int | None]]:
    """The `n` of each generation that writes some, and the rank of its first token."""
    traits = traits_of(search)
    if not traits.many_outputs:
        yield from ((1, rank) for rank in range(count))
    else:
        yield min(count, getattr(search, traits.outputs_limited_by, count)), None


def _naming(method: Method[Any]) -> AbstractContextManager[None]:
    """A controller's errors do not know which method met them."""
    if isinstance(method, Trained) and method.params.controller:
        return prefixed(traits_of(method.params).name)
    return nullcontext()
