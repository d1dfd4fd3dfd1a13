"""How controllers are named, and which models a request needs for those that it names."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from google.protobuf.message import Message

from steerline.errors import invalid
from steerline.v1 import methods_pb2
from steerline.v1.controllers_pb2 import Controller
from steerline.v1.generation_pb2 import ModelInfo
from steerline.v1.methods_pb2 import ControllerNeeds, MethodTraits
from steerline.v1.training_pb2 import Training
from steerline.wording import shown

_NAME = re.compile(r"([\w.-]+)(?:@([0-9]{1,9}))?")
_WRITER, _GUIDE, _JUDGE = (
    ControllerNeeds.ROLE_WRITER,
    ControllerNeeds.ROLE_GUIDE,
    ControllerNeeds.ROLE_JUDGE,
)


class Use(NamedTuple):
    method: MethodTraits
    name: str
    """As the method's parameter has it."""
    controller: Controller

    @property
    def role(self) -> ControllerNeeds.Role.ValueType:
        return self.method.controller.role or _WRITER

    @property
    def is_whole_model(self) -> bool:
        return self.controller.card.training.tune == Training.TUNE_FULL


def full_name(controller: Controller) -> str:
    return f"{controller.name}@{controller.version}"


def split_name(given: str) -> tuple[str, int | None]:
    if not (match := _NAME.fullmatch(given)):
        raise invalid(f"a controller is named NAME or NAME@VERSION; got {shown(given)}")
    return match[1], None if match[2] is None else int(match[2])


def controller_fields(params: Message) -> list[str]:
    """Those of a method's parameters that name a controller, and are set."""
    return [name for name in _marked(params.DESCRIPTOR) if getattr(params, name)]


def in_order_of_need(uses: Iterable[Use]) -> list[Use]:
    """First those that work only on their own base. A classifier of plain text has no say."""
    return sorted((use for use in uses if not _reads_plain_text(use)), key=lambda use: use.role)


def require_fit(uses: Sequence[Use], model: ModelInfo) -> None:
    """The misfits that cards alone show. The engine finds any others."""
    # A whole model writes in this one's place.
    if not model.weights_digest or any(use.role == _WRITER and use.is_whole_model for use in uses):
        return
    for use in uses:
        base = use.controller.card.base
        fits = base.tokenizer_digest == model.tokenizer_digest
        if use.role == _WRITER:
            fits &= base.weights_digest == model.weights_digest
        elif not use.method.controller.shares_tokens:
            continue
        if not fits:
            raise invalid(
                f"{use.method.name}: {use.name} was trained on {base.name}, "
                f"and does not fit {model.name}"
            )


def bases_for(uses: Sequence[Use], model: str = "") -> list[str]:
    """The model to write with, if it is given or one is plain, and then those that guides need."""
    bases = (use.controller.card.base for use in in_order_of_need(uses))
    writer = model or next((base.name for base in bases if base.weights_digest), "")
    guides = (use for use in uses if use.role == _GUIDE and not use.is_whole_model)
    names = [writer, *(use.controller.card.base.name for use in guides)]
    return list(dict.fromkeys(filter(None, names)))


def _reads_plain_text(use: Use) -> bool:
    is_apart = use.role == _JUDGE and not use.method.controller.shares_tokens
    return is_apart and use.controller.card.training.HasField("classifier")


@lru_cache(maxsize=256)
def _marked(message_type: Any) -> list[str]:
    marker = methods_pb2.names_controller
    return [field.name for field in message_type.fields if field.GetOptions().Extensions[marker]]
