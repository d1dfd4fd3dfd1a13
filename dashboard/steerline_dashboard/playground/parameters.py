"""A form for any method, from what ListMethods says of its parameters.

An empty field leaves its parameter unset. Bounds are the gateway's to check.
"""

import json
from collections.abc import Callable
from typing import Any

import streamlit as st
from google.protobuf import json_format
from google.protobuf.message import Message

from steerline.errors import invalid
from steerline.parameters import rules_in_words
from steerline.specs import format_spec
from steerline.v1.generation_pb2 import MethodInfo, ParameterInfo
from steerline.wording import shown
from steerline_dashboard.ui import text

_LONG_TEXT = 500
_QUOTES_HELP = 'A value in double quotes is read as JSON, so `"\\n"` is a line break.'

# Reads what a field holds, as JSON. It is called once the whole form is drawn, since it may fail.
Reader = Callable[[], Any]


def form(method: MethodInfo, initial: Message, key: str) -> Callable[[], str]:
    """Draws the fields. What it returns gives the method's spec, or raises if a field is wrong."""
    values = json_format.MessageToDict(initial, preserving_proto_field_name=True)
    readers = {}
    for parameter in method.parameters:
        enum = initial.DESCRIPTOR.fields_by_name[parameter.name].enum_type
        rules = parameter.rules.repeated.items if parameter.repeated else parameter.rules
        choices = list(enum.values_by_name if enum else getattr(rules.string, "in"))
        field = _Field(parameter, choices, f"{key}_{parameter.name}")
        readers[parameter.name] = field.draw(values.get(parameter.name))

    def spec() -> str:
        try:
            given = {name: read() for name, read in readers.items()}
            return format_spec(json_format.ParseDict(given, type(initial)()))
        except (ValueError, TypeError, json_format.ParseError) as error:
            raise invalid(f"{method.traits.name}: {str(error).splitlines()[0]}") from None

    return spec


class _Field:
    def __init__(self, parameter: ParameterInfo, choices: list[str], key: str) -> None:
        self._parameter = parameter
        self._choices = choices
        self._key = key

    def draw(self, initial: Any) -> Reader:
        kind = self._parameter.type
        if kind in ("map", "message"):
            return self._json(initial)
        if self._parameter.repeated:
            return self._list(initial or [])
        if kind == "bool":
            default = self._parameter.default_value == "true"
            checked = st.checkbox(**self._options(default if initial is None else initial))
            return lambda: None if checked == default else checked
        value = self._number(initial) if kind in ("int", "float") else self._text(initial)
        return lambda: value

    def _number(self, initial: Any) -> float | None:
        is_whole = self._parameter.type == "int"
        start = None if initial is None else int(initial) if is_whole else float(initial)
        step, form = (1, "%d") if is_whole else (0.1, "%g")
        options = self._options(start) | {"placeholder": self._placeholder}
        return st.number_input(value=None, step=step, format=form, **options)

    def _text(self, initial: str | None) -> str | None:
        options = self._options(initial) | {"placeholder": self._placeholder}
        if self._choices:
            return st.selectbox(options=self._offered([initial]), index=None, **options)
        is_long = self._parameter.rules.string.max_len > _LONG_TEXT or "\n" in (initial or "")
        return (st.text_area if is_long else st.text_input)(value=None, **options) or None

    def _list(self, initial: list[Any]) -> Reader:
        typed = list(map(_as_typed, initial))
        chosen: list[str] = st.multiselect(
            options=self._offered(typed),
            accept_new_options=not self._choices,
            select_all=False,
            placeholder="Choose" if self._choices else "Type one, then Enter",
            **self._options(typed, "" if self._choices else _QUOTES_HELP),
        )
        is_text = self._parameter.type in ("string", "enum")
        return lambda: [v if is_text and v[:1] != '"' else self._parsed(v) for v in chosen]

    def _json(self, initial: Any) -> Reader:
        start = json.dumps(initial, ensure_ascii=False) if initial else ""
        example = "[{…}, {…}]" if self._parameter.repeated else '{"name": "value"}'
        typed = st.text_area(placeholder=f"JSON: {example}", height=68, **self._options(start))
        return lambda: self._parsed(typed) if typed.strip() else None

    def _parsed(self, typed: str) -> Any:
        try:
            return json.loads(typed)
        except ValueError:
            raise ValueError(f"{self._parameter.name} is not JSON; got {shown(typed)}") from None

    def _offered(self, initial: list[Any]) -> list[str]:
        """With those from a link, so that the gateway refuses a wrong one and none is dropped."""
        return list(dict.fromkeys([*self._choices, *filter(None, initial)]))

    @property
    def _placeholder(self) -> str:
        return self._parameter.default_value or "unset"

    def _options(self, initial: object, more_help: str = "") -> dict[str, Any]:
        # Through the state, because a widget that has a default cannot be emptied.
        st.session_state.setdefault(self._key, initial)
        lines = map(text.label, [self._parameter.help, rules_in_words(self._parameter)])
        words = "\n\n".join(filter(None, [*lines, more_help]))
        return {"label": text.label(self._parameter.name), "key": self._key, "help": words}


def _as_typed(value: object) -> str:
    if isinstance(value, str) and value.isprintable() and value == value.strip().lstrip('"'):
        return value or '""'
    return json.dumps(value, ensure_ascii=False)
