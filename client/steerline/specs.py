"""Parses a method as people type it, `name:key=value,key=value`, by its message's descriptor."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any, cast

from google.protobuf import json_format
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

from steerline.catalogue import Catalogue, traits_of
from steerline.errors import invalid
from steerline.parameters import type_of
from steerline.wording import first_line, shown, unknown

_NAME = re.compile(r"\s*([^:：=,\s]*)\s*")
_KEY = re.compile(r"\s*([A-Za-z][\w-]*)(?:\.([^=,\s]+))?=", re.ASCII)
_END_OF_VALUE = re.compile(r",(?=\s*[A-Za-z][\w-]*(?:\.[^=,\s]+)?\s*=)|\Z", re.ASCII)
_AFTER_JSON = re.compile(r"\s*(,|\Z)")
_UNCLEAR_LIST = re.compile(
    r"""  (^|[\s,]), | ,(\s|$) | \d,\d{3}    # a comma that may belong to the text
        | \w[，、;|]\s*\w                    # another separator
        | [,\s]["\[].*["\]]$ | ^[({].*,      # quotes or brackets that are not JSON
    """,
    re.VERBOSE,
)
_JSON = json.JSONDecoder(strict=False)
_COMPACT_JSON = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))

Fields = Mapping[str, FieldDescriptor]


def method_name(spec: str) -> str:
    return _canonical(_NAME.split(spec, maxsplit=1)[1])


def parse_spec(spec: str, catalogue: Catalogue) -> Message:
    """The parameters that `spec` stands for. Their ranges are the gateway's to check."""
    return parse_one_of(spec, "method", catalogue.types)


def parse_one_of(spec: str, noun: str, types: Mapping[str, type[Message]]) -> Message:
    name = method_name(spec)
    if name not in types:
        raise invalid(unknown(noun, name, types))
    params = types[name]()
    rest = _NAME.sub("", spec, count=1)
    try:
        if rest[:1] not in ("", ":"):
            raise ValueError(f"write {name}:key=value,key=value; got {shown(spec)}")
        fields = cast(Fields, params.DESCRIPTOR.fields_by_name)
        json_format.ParseDict(_collect(_pairs(rest[1:], fields)), params)
    except (ValueError, TypeError, json_format.ParseError) as error:
        raise invalid(f"{name}: {first_line(error)}") from None
    return params


def format_spec(params: Message) -> str:
    """A spec that parses to these parameters."""
    values = json_format.MessageToDict(params, preserving_proto_field_name=True)
    pairs = (f"{key}={_COMPACT_JSON.encode(value)}" for key, value in values.items())
    return f"{traits_of(params).name}:{','.join(pairs)}".removesuffix(":")


def _canonical(name: str) -> str:
    return name.lower().replace("-", "_")


def _collect(pairs: Iterator[tuple[FieldDescriptor, Any]]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for field, value in pairs:
        if type_of(field) == "map":
            entries = values.setdefault(field.name, {})
            if twice := entries.keys() & value.keys():
                raise ValueError(f"{field.name}.{twice.pop()} is given twice")
            entries.update(value)
        elif field.is_repeated:
            values.setdefault(field.name, []).extend(value if isinstance(value, list) else [value])
        elif field.name in values:
            raise ValueError(f"{field.name} is given twice")
        else:
            values[field.name] = value
    return values


def _pairs(text: str, fields: Fields) -> Iterator[tuple[FieldDescriptor, Any]]:
    """Each `key=value` of the text, with the value in its JSON form."""
    while text.strip():
        if not (match := _KEY.match(text)):
            keys = ", ".join(fields) or "none"
            raise ValueError(f"expected key=value, got {shown(text)}; the keys are: {keys}")
        name, entry = _canonical(match[1]), match[2]
        if name not in fields:
            raise ValueError(unknown("parameter", name, fields))
        field = target = fields[name]
        if entry:
            if not field.message_type or type_of(field) != "map":
                raise ValueError(f"{name} has no entries; write {name}=VALUE")
            target = field.message_type.fields_by_name["value"]
        value, text = _read_value(match[0].strip(), text[match.end() :], target, fields)
        yield field, {entry: value} if entry else value


def _read_value(key: str, text: str, field: FieldDescriptor, fields: Fields) -> tuple[Any, str]:
    """The value at the start of `text`, and what follows its comma. `key` ends with its `=`."""
    kind = type_of(field)
    is_object = kind in ("map", "message")
    is_list = field.is_repeated and kind != "map"
    if text.startswith("{" if is_object else '"') or (is_list and text.startswith("[")):
        return _read_json(key, text)
    if is_object:
        form = f"{key[:-1]}.NAME=VALUE" if kind == "map" else f"{key}{example_of(field)}"
        raise ValueError(f"write {form}; got {key}{shown(text)}")
    bare, rest = _END_OF_VALUE.split(text, maxsplit=1)
    if kind == "string":
        _refuse_unclear_text(key, bare, is_list, fields)
    if is_list:
        return [_scalar(key, item, kind) for item in bare.split(",")], rest
    return _scalar(key, bare, kind), rest


def example_of(field: FieldDescriptor) -> str:
    inner = field.message_type.fields if field.message_type else []
    return "{" + ", ".join(f'"{f.name}": {"[…]" if f.is_repeated else "…"}' for f in inner) + "}"


def _read_json(key: str, text: str) -> tuple[Any, str]:
    try:
        value, end = _JSON.raw_decode(text)
    except json.JSONDecodeError:
        pass
    else:
        if comma := _AFTER_JSON.match(text, end):
            return value, text[comma.end() :]
    raise ValueError(
        f'{key}{shown(text)} is not valid JSON; write text as "a \\"b\\"", a list as ["a","b"] '
        'and an object as {"a":"b"}, with the whole method in single quotes for a shell'
    )


def _refuse_unclear_text(key: str, text: str, is_list: bool, fields: Fields) -> None:
    """Unquoted text is taken as it stands, unless it probably means something else."""
    literal = key + json.dumps(text, ensure_ascii=False)
    if not text:
        raise ValueError(f"{key} has no value")
    if "\\" in text:
        raise ValueError(
            f"a backslash needs double quotes that the shell leaves in place: '…{key}\"{text}\"'"
        )
    if re.fullmatch(r"'.+'|“.+”|‘.+’", text, re.DOTALL):
        raise ValueError(f'quote with plain double quotes: {key}"{text[1:-1]}", or {literal}')
    if inner := re.search(rf"\W({'|'.join(fields)})(\.\w+)?=", text):
        raise ValueError(f"put a plain comma before {inner[1]}, or for one text write {literal}")
    if is_list and _UNCLEAR_LIST.search(text):
        items = [item.strip() for item in re.split("[,，、;|]", text) if item.strip()]
        as_list = f"{key}{json.dumps(items, ensure_ascii=False)} for a list, or " if items else ""
        raise ValueError(f"write {as_list}{literal} for one text")


def _scalar(key: str, text: str, kind: str) -> object:
    try:
        match kind:
            case "int":
                return int(text)
            case "float" if math.isfinite(float(text)):
                return float(text)
            case "bool":
                return {"true": True, "false": False}[text.strip().lower()]
            case "string" | "enum":
                return text
    except (ValueError, KeyError):
        pass
    expected = {"int": "a whole number", "float": "a finite number", "bool": "true or false"}
    raise ValueError(f"{key[:-1]} must be {expected[kind]}; got {shown(text)}")
