"""The models that a private gateway must load for the controllers that a command names."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from google.protobuf.message import Message

from steerline.catalogue import Catalogue, traits_of
from steerline.cli.gateways import Gateway
from steerline.client import AsyncClient
from steerline.errors import prefixed
from steerline.naming import Use, bases_for, controller_fields
from steerline.specs import method_name, parse_spec
from steerline.v1.queries_pb2 import QueryGenerator
from steerline.v1.variants_pb2 import Variant


def located(model: str) -> str:
    """A folder by its full path, so that a card finds its base from anywhere."""
    return str(Path(model).absolute()) if Path(model).is_dir() else model


async def models_for_specs(gateway: Gateway, specs: Iterable[str | Message]) -> list[str]:
    """Empty where the gateway needs no others than it has."""
    if gateway.address or (not gateway.models and os.getenv("STEERLINE_MODELS")):
        return []
    known = Catalogue()
    ours = (spec for spec in specs if isinstance(spec, str) and method_name(spec) in known.types)
    methods = [parse_spec(spec, known) for spec in ours]
    if not any(map(controller_fields, methods)):
        return []
    async with gateway.connect("evaluator") as client:
        return _each_once(await _bases(client, methods, next(iter(gateway.models), "")))


async def models_for_variants(client: AsyncClient, variants: Sequence[Variant]) -> list[str]:
    recipes = [variant.generation for variant in variants if variant.HasField("generation")]
    known, writers = Catalogue(), list(dict.fromkeys(recipe.model for recipe in recipes))
    writers += await models_for_generators(client, (each.queries for each in variants))
    models = list(writers)
    for recipe in recipes:
        methods = [known.unpack(each) for each in recipe.methods if not each.HasField("custom")]
        models += await _bases(client, methods, recipe.model)
    return list(dict.fromkeys([*writers, *_each_once(models)]))


async def models_for_generators(
    client: AsyncClient, generators: Iterable[QueryGenerator]
) -> list[str]:
    writers = dict.fromkeys(each.writer for each in generators if each.writer)
    return _each_once([(await client.controllers.get(name)).card.base.name for name in writers])


async def _bases(client: AsyncClient, methods: Sequence[Message], model: str) -> list[str]:
    uses = []
    for params in methods:
        for field in controller_fields(params):
            name, method = getattr(params, field), traits_of(params)
            with prefixed(method.name):
                uses.append(Use(method, name, await client.controllers.get(name)))
    return bases_for(uses, model)


def _each_once(models: Iterable[str]) -> list[str]:
    by_place: dict[str, str] = {}
    for model in models:
        by_place.setdefault(located(model), model)
    return list(by_place.values())
