"""Fills in a generator, and finds its controllers."""

from collections.abc import Sequence
from typing import NamedTuple

from steerline.errors import invalid, prefixed
from steerline.naming import full_name
from steerline.query_arms import ARMS, FROM_THE_LOG, ROLES, arm_name, controllers_of, shipped_name
from steerline.v1.controllers_pb2 import Controller
from steerline.v1.queries_pb2 import QUERY_ARM_GENERATED, QueryGenerator
from steerline.v1.query_service_pb2 import ItemCatalogue
from steerline_evaluators.queries.entities import asked_pattern
from steerline_server.controllers import registry
from steerline_server.store import catalogues
from steerline_server.store.database import Store

_KINDS = {"tagger": "tagger"} | {role: f"query_{role}" for role in ("index", "writer", "value")}


class Recipe(NamedTuple):
    generator: QueryGenerator
    """With its arm, and each controller as name@version."""
    controllers: dict[str, Controller]
    """By role."""

    def with_types(self, types: Sequence[str]) -> "Recipe":
        generator = QueryGenerator.FromString(self.generator.SerializeToString())
        generator.types[:] = types
        _check_options(generator)
        return self._replace(generator=generator)


async def completed(store: Store, given: QueryGenerator) -> Recipe:
    """What is unset comes from its catalogue's latest training, or else is what ships."""
    generator = QueryGenerator(arm=given.arm or QUERY_ARM_GENERATED)
    usual = {role: f"{n}@0" for role in ROLES if (n := shipped_name(role)) in registry.shipped()}
    if given.catalogue:
        usual |= controllers_of(last_training(await store.read(catalogues.get, given.catalogue)))
    for role in ARMS[generator.arm]:
        if role in usual:
            setattr(generator, role, usual[role])
    generator.MergeFrom(given)
    generator.arm = generator.arm or QUERY_ARM_GENERATED
    _check_options(generator)
    recipe = await recipe_of(store, generator)
    if generator.types:
        asked_pattern(generator.types, recipe.controllers["tagger"].card.labels)
    return recipe


async def recipe_of(store: Store, generator: QueryGenerator) -> Recipe:
    found = {}
    for role, name in controllers_of(generator).items():
        with prefixed(role):
            found[role] = controller = await registry.find(store, name)
            if (kind := controller.card.training.WhichOneof("kind")) != _KINDS[role]:
                raise invalid(f"{name} must be a {_KINDS[role]}; got a {kind or 'PEFT adapter'}")
        setattr(generator, role, full_name(controller))
    return Recipe(generator, found)


def last_training(catalogue: ItemCatalogue) -> QueryGenerator:
    """Its generated arm, which has every controller. Empty if there was none."""
    latest = (each.variant.queries for each in catalogue.variants if each.latest)
    return max(latest, key=lambda each: each.arm, default=QueryGenerator())


def _check_options(generator: QueryGenerator) -> None:
    arm = arm_name(generator.arm)
    unused = [role for role in ROLES if role not in ARMS[generator.arm]]
    for field in [*unused, *["types"] * (generator.arm in FROM_THE_LOG)]:
        if getattr(generator, field):
            raise invalid(f"{field}: has no effect on the arm {arm}")
    if generator.arm in FROM_THE_LOG and not generator.index:
        raise invalid(f"arm: {arm} repeats shoppers' queries, so it needs a trained catalogue")
