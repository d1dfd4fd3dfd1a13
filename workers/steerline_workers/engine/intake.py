"""Turns a request into a generation, or refuses it, before any model runs."""

from collections.abc import Sequence
from typing import Any

from google.protobuf.empty_pb2 import Empty

from steerline.catalogue import Catalogue, traits_of
from steerline.errors import invalid
from steerline.v1.generation_pb2 import GenerateRequest
from steerline.wording import shown
from steerline_workers.config import Limits
from steerline_workers.engine.generation import Generation
from steerline_workers.engine.model.model import Model
from steerline_workers.engine.rows import Request
from steerline_workers.methods.base import Control, GradientControl, Method
from steerline_workers.methods.ends import Ends
from steerline_workers.plugins import load_methods


class Intake:
    def __init__(self, plugins: Sequence[str], stream_interval: float) -> None:
        self._stream_interval = stream_interval
        methods, plugin_files = load_methods(plugins)
        self.catalogue = Catalogue(plugin_files)
        self._methods = {traits_of(method.params_type).name: method for method in methods}

    def accept(
        self, request_id: str, message: GenerateRequest, model: Model, stream: bool
    ) -> Generation:
        vocabulary = model.vocabulary
        request = Request(
            vocabulary,
            model.device,
            message.max_tokens,
            message.min_tokens,
            message.n,
            message.seed,
        )
        search_params, control_params = self.catalogue.resolve(message.methods)
        search: Any = self._methods[traits_of(search_params).name](search_params, request)
        by_name = {traits_of(params).name: params for params in control_params}
        controls: list[Any] = [
            method(by_name[name], request)
            for name, method in self._methods.items()
            if name in by_name
        ]
        _refuse_two_gradient_controls(controls)
        if request.min_tokens or vocabulary.forced_first or vocabulary.forced_last:
            controls.append(Ends(Empty(), request))
        request.controls = sorted(controls, key=lambda control: control.stage or 0)
        request.stoppers = [
            each for each in request.controls if type(each).stops is not Control.stops
        ]

        _read_prompt(message, request, model)
        for method in (search, *request.controls):
            method.prepare()
        interval = self._stream_interval if stream else None
        return Generation(request_id, model, request, search, message.priority, interval)


def check_cost(generation: Generation, limits: Limits) -> None:
    width = generation.width
    max_tokens, capacity = generation.request.max_tokens, generation.model.cache.capacity
    passes = 1 + (generation.steering.passes if generation.steering else 0)
    if width > limits.max_rows:
        raise invalid(f"a request may use {limits.max_rows} rows (n, beams or k), got {width}")
    if (cost := width * max_tokens * passes) > limits.max_cost:
        raise invalid(
            f"a request may cost {limits.max_cost}, got {cost}: {width} rows (n, beams or k) "
            f"× {max_tokens} max_tokens × {passes} model passes for each token"
        )
    if generation.slots_needed > capacity:
        raise invalid(
            f"max_tokens: with the prompt and {width} rows (n, beams or k), it needs "
            f"{generation.slots_needed} tokens of cache, and this model's cache holds "
            f"{capacity}; ask for less, or raise the server's cache_size"
        )


def _refuse_two_gradient_controls(controls: Sequence[Method[Any]]) -> None:
    names = [traits_of(each.params).name for each in controls if isinstance(each, GradientControl)]
    if len(names) > 1:
        raise invalid(f"methods: {names[0]} and {names[1]} both move the hidden state; use one")


def _read_prompt(message: GenerateRequest, request: Request, model: Model) -> None:
    vocabulary, context = model.vocabulary, model.family.context
    field = "messages" if message.messages else "prompt"
    if message.messages:
        if not vocabulary.has_chat_template:
            raise invalid(f"messages: {model.name} has no chat template; send a prompt")
        request.prompt = vocabulary.encode_chat([(m.role, m.content) for m in message.messages])
    else:
        text = message.prompt
        for control in request.controls:
            text = control.rewrite(text)
        request.prompt = vocabulary.encode(text, closed=model.has_encoder)
        if lost := vocabulary.unreadable_word(text, request.prompt):
            raise invalid(f"prompt: {model.name} cannot read {shown(lost)}; use another model")
        request.last_character = "" if model.has_encoder else text[-1:]

    length = len(request.prompt)
    if not length:
        raise invalid(f"{field}: holds nothing that {model.name} can read")
    if length > (longest := context - (not model.has_encoder)):
        raise invalid(f"{field}: must be at most {longest} tokens for {model.name}, got {length}")
    if request.max_tokens > (room := context - (1 if model.has_encoder else length)):
        before = "the decoder's start token" if model.has_encoder else f"{length} of prompt"
        raise invalid(
            f"max_tokens: must be at most {room} for {model.name}, whose context is {context} "
            f"tokens with {before}, got {request.max_tokens}"
        )
    if max(request.prompt) >= vocabulary.size:
        raise invalid(f"{field}: holds a token that {model.name} has no embedding for")
