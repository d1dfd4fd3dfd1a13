"""Refuses a bad request before any model runs. What needs a tokenizer is left to the engine."""

import math
from collections.abc import Sized
from functools import lru_cache

import protovalidate
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.message import Message
from google.protobuf.unknown_fields import UnknownFieldSet

from steerline.catalogue import Catalogue, traits_of
from steerline.errors import invalid
from steerline.parameters import type_of
from steerline.v1.generation_pb2 import GenerateRequest
from steerline.wording import shown


def check_request(request: GenerateRequest, catalogue: Catalogue) -> None:
    """Raises INVALID_ARGUMENT, naming the field, its bound and the given value."""
    check_message(request)
    check_methods(request, catalogue)


def check_experiment_user(experiment: str, user_id: str) -> None:
    if bool(experiment) != bool(user_id):
        raise invalid("experiment and user_id: must be given together")


def check_methods(request: GenerateRequest, catalogue: Catalogue) -> None:
    """All of `check_request` that the rules in the request's .proto cannot say."""
    for method in request.methods:
        if method.HasField("custom"):
            params = catalogue.unpack(method)
            check_message(params, traits_of(params).name)
    if request.min_tokens > request.max_tokens:
        raise invalid(
            f"min_tokens: must be at most max_tokens ({request.max_tokens}); "
            f"got {request.min_tokens}"
        )
    search, controls = catalogue.resolve(request.methods)
    _check_outputs(request.n, search)
    seen = set()
    for control in controls:
        _check_cap(request.n, control)
    for traits in map(traits_of, controls):
        if traits.name in seen and not traits.repeats:
            raise invalid(f"methods: {traits.name} is given twice; put its parameters in one")
        seen.add(traits.name)
        if traits.needs_prompt and request.messages:
            raise invalid(f"methods: {traits.name} rewrites prompt, so it cannot take messages")


def check_message(message: Message, path: str = "") -> None:
    """Checks the rules in a message's .proto, and those that hold for every message."""
    # The rules come first, because they bound the lists that the walk goes through.
    for violation in protovalidate.collect_violations(message, fail_fast=True):
        raise invalid(_explain(violation, path))
    if _holds_floats(message.DESCRIPTOR) or _has_strangers(message):
        _walk(message, path)


def _check_outputs(n: int, search: Message) -> None:
    traits = traits_of(search)
    if n > 1 and not traits.many_outputs:
        raise invalid(f"n: must be 1, because {traits.name} writes one text; got {n}")
    _check_cap(n, search)


def _check_cap(n: int, params: Message) -> None:
    traits = traits_of(params)
    if (cap := traits.outputs_limited_by) and n > getattr(params, cap):
        raise invalid(f"n: must be at most {traits.name}.{cap} ({getattr(params, cap)}); got {n}")


def _walk(message: Message, path: str) -> None:
    if strangers := UnknownFieldSet(message):
        raise invalid(
            f"{path or 'request'}: {message.DESCRIPTOR.name} has no field number "
            f"{strangers[0].field_number} of that type; is the client's .proto newer than ours?"
        )
    for descriptor, value in message.ListFields():
        if type_of(descriptor) == "map":
            value = value.values()
        for item in value if descriptor.is_repeated else [value]:
            if isinstance(item, Message):
                _walk(item, _join(path, descriptor.name))
            elif isinstance(item, float) and not math.isfinite(item):
                raise invalid(f"{_join(path, descriptor.name)}: must be finite; got {item}")


def _has_strangers(message: Message) -> bool:
    """Whether it has an unknown field at any depth. A walk through a table takes far longer."""
    known = type(message)()
    known.CopyFrom(message)
    known.DiscardUnknownFields()
    return known.ByteSize() != message.ByteSize()


@lru_cache(maxsize=256)
def _holds_floats(message_type: Descriptor, *around: Descriptor) -> bool:
    floats = FieldDescriptor.CPPTYPE_DOUBLE, FieldDescriptor.CPPTYPE_FLOAT
    return message_type not in around and any(
        field.cpp_type in floats
        or (field.message_type and _holds_floats(field.message_type, message_type, *around))
        for field in message_type.fields
    )


def _explain(violation: protovalidate.Violation, path: str) -> str:
    for element in violation.proto.field.elements if violation.proto.field else ():
        subscript = f"[{shown(element.subscript.value)}]" if element.subscript else ""
        path = _join(path, element.field_name + subscript)
    rule, value = violation.proto.rule_id, violation.field_value
    if (path, rule) == ("method", "required"):
        return "methods: an entry names no method that this server knows"
    # A rule against NUL quotes it raw.
    problem = f"{path or 'request'}: {violation.proto.message}".replace("\0", "NUL")
    if rule == "required" or value is None or isinstance(value, Message):
        return problem
    if isinstance(value, str):
        size = f"{len(value.encode())} bytes" if "bytes" in rule else f"{len(value)} characters"
        return f"{problem}; got {shown(value)}" + (f" ({size})" if "max_" in rule else "")
    if isinstance(value, Sized):
        value = list(value) if rule == "repeated.unique" else len(value)  # type: ignore[call-overload]
    return f"{problem}; got {shown(value)}"


def _join(path: str, name: str) -> str:
    # A method occurs once, so `sample.top_p` says as much as `methods[0].sample.top_p`.
    return name if path.partition("[")[0] in ("", "methods") else f"{path}.{name}"
