"""Builds requests from plain Python values."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, Literal, TypedDict, TypeVar

from google.protobuf.message import Message

from steerline.catalogue import Catalogue, pack
from steerline.errors import invalid
from steerline.specs import method_name, parse_spec
from steerline.v1.generation_pb2 import ChatMessage, GenerateRequest, Priority
from steerline.v1.methods_pb2 import Method
from steerline.wording import shown, unknown

M = TypeVar("M", bound=Message)


class Options(TypedDict, total=False):
    """The fields of a request beside its prompt. One that is absent or None stays unset."""

    messages: Sequence[ChatMessage | Mapping[str, str]] | None
    methods: Sequence[str | Message] | None
    """Specs such as "sample:top_p=0.9", or messages such as `Sample(top_p=0.9)`."""
    model: str | None
    variant: str | None
    """A stored variant's name, in place of `model`, `methods`, `max_tokens` and `min_tokens`."""
    experiment: str | None
    """With `user_id`, an experiment whose arm for that user picks the variant."""
    user_id: str | None
    max_tokens: int | None
    min_tokens: int | None
    n: int | None
    seed: int | None
    idempotency_key: str | None
    """For 24 hours, a repeat with this key gets the first result."""
    priority: Literal["live", "batch"] | Priority.ValueType | None


def knows_methods(catalogue: Catalogue, options: Options) -> bool:
    specs = (method for method in _methods(options) if isinstance(method, str))
    return all(method_name(spec) in catalogue.types for spec in specs)


def build_request(catalogue: Catalogue, prompt: str | None, options: Options) -> GenerateRequest:
    fields: dict[str, Any] = {"prompt": prompt, **options}
    fields["methods"] = [_method(method, catalogue) for method in _methods(options)]
    if fields.get("priority") in ("live", "batch"):
        fields["priority"] = f"PRIORITY_{fields['priority'].upper()}"
    for name in fields.keys() - GenerateRequest.DESCRIPTOR.fields_by_name.keys():
        raise TypeError(unknown("argument", name, Options.__annotations__))
    return build(GenerateRequest, **fields)


def build(message_type: type[M], /, **fields: Any) -> M:
    """A message with these fields, or an error that names the one it cannot hold."""
    for name in _lists_of(message_type.DESCRIPTOR):
        # Protobuf would read it letter by letter.
        if isinstance(fields.get(name), str):
            fields[name] = [fields[name]]
    try:
        return message_type(**fields)
    except (TypeError, ValueError):
        # One at a time, because protobuf's own errors do not name the field.
        for name, value in fields.items():
            try:
                message_type(**{name: value})
            except (TypeError, ValueError) as error:
                raise invalid(f"{name}: cannot be {shown(value)} ({error})") from None
        raise


@lru_cache(maxsize=256)
def _lists_of(descriptor: Any) -> list[str]:
    return [field.name for field in descriptor.fields if field.is_repeated]


def _methods(options: Options) -> Sequence[str | Message]:
    methods = options.get("methods") or ()
    return [methods] if isinstance(methods, str | Message) else methods


def _method(method: object, catalogue: Catalogue) -> Method:
    if isinstance(method, str):
        return pack(parse_spec(method, catalogue))
    if isinstance(method, Message):
        return method if isinstance(method, Method) else pack(method)
    raise invalid(f"methods: each must be a spec or a parameter message; got {shown(method)}")
