"""A sweep is variants that differ in one number and in nothing else."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, cast

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

from steerline import SteerlineError
from steerline.catalogue import Catalogue, traits_of
from steerline.parameters import type_of
from steerline.specs import format_spec, parse_spec
from steerline.v1.variants_pb2 import Variant

Curve = list[tuple[float, str]]
"""Each value, from the least, with its variant's name."""


def numbers(variant: Variant, catalogue: Catalogue) -> dict[str, float | None]:
    """Its numeric parameters, as `method.parameter`. None is unset, with no default."""
    return {
        f"{traits_of(params).name}.{field.name}": (
            getattr(params, field.name)
            if _is_given(params, field) or field.has_default_value
            else None
        )
        for params in _parameters(variant, catalogue)
        for field in _numeric_fields(params)
    }


def with_value(variant: Variant, parameter: str, value: str, catalogue: Catalogue) -> list[str]:
    """The variant's methods, with one parameter set to a value as it was typed."""
    method, _, name = parameter.partition(".")
    changed = parse_spec(f"{method}:{name}={value}", catalogue)
    methods = _parameters(variant, catalogue)
    for params in methods:
        if traits_of(params).name == method:
            params.MergeFrom(changed)
    return list(map(format_spec, methods))


def find(variants: Iterable[Variant], catalogue: Catalogue) -> dict[str, list[Curve]]:
    """By parameter. In a grid, a parameter has a curve for each value of the others."""
    groups: defaultdict[tuple[str, object], Curve] = defaultdict(list)
    for variant in variants:
        # A variant whose plug-in the gateway no longer has is in no sweep.
        with suppress(SteerlineError):
            values, rest = numbers(variant, catalogue), _all_but_numbers(variant, catalogue)
            for parameter, value in values.items():
                if value is not None:
                    others = frozenset((values | {parameter: None}).items())
                    groups[parameter, (rest, others)].append((value, variant.name))
    found: dict[str, list[Curve]] = {}
    for (parameter, _), curve in sorted(groups.items(), key=lambda group: -len(group[1])):
        if len(dict(curve)) > 1:
            found.setdefault(parameter, []).append(sorted(curve))
    return found


def _all_but_numbers(variant: Variant, catalogue: Catalogue) -> object:
    methods, recipe = _parameters(variant, catalogue), variant.generation
    for params in methods:
        for field in _numeric_fields(params):
            params.ClearField(field.name)
    shared = recipe.model, recipe.max_tokens, recipe.min_tokens, recipe.chat, recipe.system
    return shared, frozenset(map(format_spec, methods))


def _parameters(variant: Variant, catalogue: Catalogue) -> list[Message]:
    """Copies, which may be changed."""
    return [parse_spec(spec, catalogue) for spec in variant.method_specs]


def _numeric_fields(params: Message) -> list[FieldDescriptor]:
    fields = cast(Sequence[FieldDescriptor], params.DESCRIPTOR.fields)
    return [f for f in fields if type_of(f) in ("int", "float") and not f.is_repeated]


def _is_given(params: Any, field: FieldDescriptor) -> bool:
    return not field.has_presence or params.HasField(field.name)
