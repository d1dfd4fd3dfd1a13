"""Describes methods and their parameters, from their protobuf descriptors."""

from collections.abc import Iterator
from typing import Any, cast

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message

from steerline.catalogue import Catalogue, traits_of
from steerline.v1 import methods_pb2
from steerline.v1.generation_pb2 import MethodInfo, ParameterInfo
from steerline.validate import validate_pb2

_TYPES = {
    FieldDescriptor.CPPTYPE_BOOL: "bool",
    FieldDescriptor.CPPTYPE_DOUBLE: "float",
    FieldDescriptor.CPPTYPE_ENUM: "enum",
    FieldDescriptor.CPPTYPE_FLOAT: "float",
    FieldDescriptor.CPPTYPE_MESSAGE: "message",
    FieldDescriptor.CPPTYPE_STRING: "string",
}
_RULE_PHRASES = {
    "gt": "> {}",
    "gte": "≥ {}",
    "lt": "< {}",
    "lte": "≤ {}",
    "in": "one of {}",
    "min_len": "length ≥ {}",
    "max_len": "length ≤ {}",
    "max_bytes": "up to {} bytes",
    "not_contains": "no {!r}",
    "required": "required",
    "defined_only": "a listed value",
    "min_items": "{} or more values",
    "max_items": "up to {} values",
    "max_pairs": "up to {} entries",
    "unique": "no repeats",
    "items": "each: {}",
    "keys": "key {}",
    "values": "value {}",
}


def type_of(field: FieldDescriptor) -> str:
    """The name that `ParameterInfo.type` gives to a field's type."""
    if field.message_type and field.message_type.GetOptions().map_entry:
        return "map"
    return _TYPES.get(field.cpp_type, "int")


def describe_methods(catalogue: Catalogue) -> list[MethodInfo]:
    return [
        MethodInfo(
            traits=traits_of(params),
            message_type=params.DESCRIPTOR.full_name,
            parameters=describe_parameters(params),
        )
        for params in catalogue.types.values()
    ]


def describe_parameters(params: type[Message]) -> list[ParameterInfo]:
    return [_describe(cast(FieldDescriptor, field)) for field in params.DESCRIPTOR.fields]


def kind_in_words(method: MethodInfo) -> str:
    return "search" if method.traits.kind == methods_pb2.METHOD_KIND_SEARCH else "control"


def type_in_words(parameter: ParameterInfo) -> str:
    return f"list of {parameter.type}" if parameter.repeated else parameter.type


def rules_in_words(parameter: ParameterInfo) -> str:
    """A parameter's bounds and choices, such as "> 0, ≤ 1"."""
    rules = MessageToDict(parameter.rules, preserving_proto_field_name=True)
    return ", ".join(_phrases(rules))


def facts_in_words(parameter: ParameterInfo) -> str:
    default = parameter.default_value and f"default {parameter.default_value}"
    return "; ".join(filter(None, [type_in_words(parameter), default, rules_in_words(parameter)]))


def _describe(field: FieldDescriptor) -> ParameterInfo:
    options = cast(Any, field.GetOptions()).Extensions
    return ParameterInfo(
        name=field.name,
        type=type_of(field),
        repeated=field.is_repeated and type_of(field) != "map",
        help=options[methods_pb2.help],
        default_value=_default(field),
        rules=options[validate_pb2.field],
    )


def _default(field: FieldDescriptor) -> str | None:
    if field.is_repeated or not (field.has_default_value or type_of(field) == "bool"):
        return None
    if field.enum_type:
        return field.enum_type.values_by_number[field.default_value].name
    return _as_typed(field.default_value)


def _phrases(rules: dict[str, Any]) -> Iterator[str]:
    # A lower bound reads better first, though protovalidate numbers it last.
    for name, rule in sorted(rules.items(), key=lambda item: not item[0].startswith("gt")):
        if isinstance(rule, dict):
            yield _RULE_PHRASES.get(name, "{}").format(", ".join(_phrases(rule)))
        else:
            yield _RULE_PHRASES.get(name, name + " {}").format(_as_typed(rule))


def _as_typed(value: object) -> str:
    match value:
        case bool():
            return str(value).lower()
        case float():
            return str(value).removesuffix(".0")
        case list():
            return ", ".join(map(_as_typed, value))
    return str(value)
