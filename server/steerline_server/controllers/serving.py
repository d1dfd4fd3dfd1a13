"""The controllers that a request's methods name."""

from collections.abc import Iterable, MutableSequence, Sequence
from typing import Any

from steerline.catalogue import Catalogue, pack, traits_of
from steerline.errors import prefixed
from steerline.naming import Use, controller_fields, full_name, in_order_of_need
from steerline.v1.generation_pb2 import ModelInfo
from steerline.v1.methods_pb2 import Method
from steerline_evaluators.controllers import labels
from steerline_evaluators.controllers.skills import require_usable
from steerline_server.controllers.registry import find
from steerline_server.store.database import Store


async def resolve(store: Store, methods: Iterable[Method], catalogue: Catalogue) -> list[Use]:
    """Refuses what a card alone can show to be wrong."""
    uses: list[Use] = []
    for method in methods:
        params = catalogue.unpack(method)
        for field in controller_fields(params):
            name, traits = getattr(params, field), traits_of(params)
            # One version for one name, even if a newer one is stored meanwhile.
            known = next((use.controller for use in uses if use.name == name), None)
            with prefixed(traits.name):
                uses.append(use := Use(traits, name, known or await find(store, name)))
                if traits.HasField("controller"):
                    _check(use, params)
    return uses


def names_of(uses: Iterable[Use]) -> list[str]:
    return list(dict.fromkeys(full_name(use.controller) for use in uses))


def fitting(uses: Sequence[Use], models: Iterable[ModelInfo]) -> str:
    """The first of the models that suits the controllers, if one does."""
    served = [model for model in models if model.weights_digest]
    bases = [use.controller.card.base for use in in_order_of_need(uses)]
    by_weights = (m for base in bases for m in served if m.weights_digest == base.weights_digest)
    by_tokens = (m for base in bases for m in served if m.tokenizer_digest == base.tokenizer_digest)
    return next((model.name for models in (by_weights, by_tokens) for model in models), "")


def pin(methods: MutableSequence[Method], catalogue: Catalogue, uses: Sequence[Use]) -> None:
    """Puts `name@version` wherever a controller is named."""
    versions = {use.name: full_name(use.controller) for use in uses}
    for method in methods:
        params = catalogue.unpack(method)
        if fields := controller_fields(params):
            for field in fields:
                setattr(params, field, versions[getattr(params, field)])
            method.CopyFrom(pack(params))


def _check(use: Use, params: Any) -> None:
    card = use.controller.card
    require_usable(use.name, card, use.method)
    if use.method.classifies:
        labels.label_index(card, params.label)
    elif hasattr(params, "label"):
        labels.condition_of(card, params.label)
    if hasattr(params, "against"):
        labels.rivals_of(card, params.label, params.against)
