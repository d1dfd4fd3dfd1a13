"""A form for any method, from what ListMethods says of its parameters.

Each field gives its value as a spec spells it, so the command's parser and the gateway do all the
checking. An empty field leaves its parameter unset.
"""

import json
from typing import Any, cast

import streamlit as st
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message

from steerline.parameters import rules_in_words
from steerline.specs import example_of
from steerline.v1.generation_pb2 import MethodInfo, ParameterInfo
from steerline_dashboard.playground.controllers import Picker
from steerline_dashboard.ui import text
from steerline_dashboard.ui.methods import Methods

WIDTH = 480

_GAP = 18
_LONG_TEXT = 500
_QUOTES_HELP = 'A value in double quotes is read as JSON, so `"\\n"` is a line break.'


def form(method: MethodInfo, initial: Message, key: str, methods: Methods) -> str:
    """Draws the fields, and returns the spec that they make."""
    values = MessageToDict(initial, preserving_proto_field_name=True)
    picker = Picker(method, values, methods)
    pairs = []
    for parameter in method.parameters:
        field = cast(FieldDescriptor, initial.DESCRIPTOR.fields_by_name[parameter.name])
        enum = field.enum_type
        rules = parameter.rules.repeated.items if parameter.repeated else parameter.rules
        choices = list(enum.values_by_name if enum else getattr(rules.string, "in"))
        offer, start = picker.offer(field), values.get(parameter.name)
        widget = _widget(parameter, f"{key}_{parameter.name}", takes_any=not (choices or offer))
        if parameter.type in ("map", "message"):
            widget["placeholder"] = _example(parameter, field)
        if offer:
            choices, start = offer.choices, offer.initial
            widget |= {"key": widget["key"] + offer.scope, "accept_new_options": offer.takes_any}
        typed = _field(parameter, choices, start, widget)
        picker.note(field, st.session_state[widget["key"]])
        if typed:
            pairs.append(f"{parameter.name}={typed}")
    return f"{method.traits.name}:{','.join(pairs)}"


def _widget(parameter: ParameterInfo, key: str, takes_any: bool) -> dict[str, Any]:
    lines = [text.label(parameter.help), text.label(rules_in_words(parameter))]
    lines += [_QUOTES_HELP] * (parameter.repeated and parameter.type == "string" and takes_any)
    is_short = parameter.type in ("int", "float", "bool") and not parameter.repeated
    return {
        "label": text.label(parameter.name),
        "key": key,
        "help": "\n\n".join(lines).strip(),
        "width": (WIDTH - 2 * _GAP) // 3 if is_short else WIDTH,
    }


def _field(
    parameter: ParameterInfo, choices: list[str], initial: Any, widget: dict[str, Any]
) -> str:
    if parameter.type == "bool" and not parameter.repeated:
        default = parameter.default_value == "true"
        checked = st.checkbox(value=default if initial is None else initial, **widget)
        return "" if checked == default else _json(checked)
    if parameter.type in ("map", "message"):
        start = _json(initial) if initial else ""
        return str(st.text_area(value=start, height=68, **widget)).strip()
    is_text = parameter.type in ("string", "enum")
    if parameter.repeated and parameter.type in ("int", "float"):
        return _numbers(initial or [], widget)
    if parameter.repeated:
        return _list(choices, initial or [], is_text, widget)
    start, unset = "" if initial is None else str(initial), parameter.default_value or "unset"
    if choices or "accept_new_options" in widget:
        # With the value from a link, so that a wrong one is refused and not dropped.
        offered = list(dict.fromkeys(["", *choices, start]))
        typed = st.selectbox(
            options=offered,
            index=offered.index(start),
            format_func=lambda c: c or "unset",
            **widget,
        )
    elif parameter.rules.string.max_len > _LONG_TEXT or "\n" in start:
        typed = st.text_area(value=start, placeholder=unset, **widget)
    else:
        typed = st.text_input(value=start, placeholder=unset, **widget)
    return typed and (_json(typed) if is_text else typed.strip())


def _list(choices: list[str], initial: list[Any], is_text: bool, widget: dict[str, Any]) -> str:
    start = list(dict.fromkeys(map(_as_typed, initial)))
    widget.setdefault("accept_new_options", not choices)
    chosen: list[str] = st.multiselect(
        options=dict.fromkeys([*choices, *start]),
        default=start,
        select_all=False,
        placeholder="Choose" if choices else "Type one, then Enter",
        **widget,
    )
    items = ",".join(_json(item) if is_text and item[:1] != '"' else item for item in chosen)
    return items and f"[{items}]"


def _numbers(initial: list[Any], widget: dict[str, Any]) -> str:
    """Typed as one line, since a list of choices cannot hold a number twice."""
    start = ", ".join(map(str, initial))
    typed = st.text_input(value=start, placeholder="Numbers, with commas between", **widget)
    items = str(typed).strip(" []")
    return items and f"[{items}]"


def _example(parameter: ParameterInfo, field: FieldDescriptor) -> str:
    one = '{"name": "value"}' if parameter.type == "map" else example_of(field)
    return f"[{one}, …]" if parameter.repeated else one


def _as_typed(value: object) -> str:
    is_plain = isinstance(value, str) and value.isprintable() and value == value.strip(' "') != ""
    return str(value) if is_plain else _json(value)


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
