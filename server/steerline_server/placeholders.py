"""Parameters that differ with the prompt: a variant's `{row.COLUMN}`, which a run fills in."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message
from pydantic import TypeAdapter, ValidationError

from steerline.errors import invalid
from steerline.rows import column_name
from steerline.v1.methods_pb2 import Method
from steerline.v1.prompts_pb2 import Prompt

_PLACEHOLDER = re.compile(r"\{row\.([^{}]+)\}").fullmatch
_TEXTS = TypeAdapter(list[str])


def fill(methods: Iterable[Method], prompt: Prompt) -> None:
    for params, field, texts in _with_placeholders(methods):
        values = [each for text in texts for each in _values(text, prompt, field.is_repeated)]
        if field.is_repeated:
            getattr(params, field.name)[:] = values
        elif len(values) == 1:
            setattr(params, field.name, values[0])
        else:
            raise invalid(f"{texts[0]}: {field.name} takes one text, and got {len(values)}")


def refuse_placeholders(methods: Iterable[Method]) -> None:
    for _, field, _ in _with_placeholders(methods):
        raise invalid(f"variant: its {field.name} comes from a prompt's row, so it needs a run")


def _with_placeholders(
    methods: Iterable[Method],
) -> Iterator[tuple[Message, FieldDescriptor, list[str]]]:
    for params in (params for method in methods for _, params in method.ListFields()):
        for field, value in params.ListFields():
            if field.type == FieldDescriptor.TYPE_STRING:
                texts = list(value) if field.is_repeated else [value]
                if any(map(_PLACEHOLDER, texts)):
                    yield params, field, texts


def _values(text: str, prompt: Prompt, takes_list: bool) -> Sequence[str]:
    if not (match := _PLACEHOLDER(text)):
        return [text]
    column = column_name(match[1])
    if column in ("references", "required_words"):
        found = list(getattr(prompt, column))
    elif column in ("source", "target_label"):
        found = [getattr(prompt, column)]
    else:
        found = [prompt.attributes.get(column, "")]
        # A prompt set keeps a list as its JSON.
        with suppress(ValidationError):
            found = _TEXTS.validate_json(found[0]) if takes_list else found
    if not any(found):
        raise invalid(f"{text}: this prompt has no value in the column {column}")
    return found
