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
from steerline.v1.training_pb2 import Training
from steerline.wording import shown

_NAME = re.compile(r"([\w.-]+)(?:@([0-9]{1,9}))?")
_GUIDES = ("gedi", "dexperts", "mmi_rerank")
_SHARING_TOKENS = ("gedi", "dexperts", "constraint", "l2w")
_READERS = ("rerank", "scorer")
_JUDGES = (*_READERS, "constraint", "l2w")


class Use(NamedTuple):
    method: str
    name: str
    """As the method's parameter has it."""
    controller: Controller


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
    others = (
        use
        for use in uses
        if not (use.method in _READERS and use.controller.card.training.HasField("classifier"))
    )
    return sorted(others, key=lambda use: (use.method in _JUDGES, use.method in _GUIDES))


def require_fit(uses: Sequence[Use], model: ModelInfo) -> None:
    """The misfits that cards alone show. The engine finds any others."""
    cards = [(use, use.controller.card) for use in uses]
    apart = (*_JUDGES, *_GUIDES)
    # A whole model writes in this one's place.
    if not model.weights_digest or any(
        card.training.tune == Training.TUNE_FULL and use.method not in apart for use, card in cards
    ):
        return
    for use, card in cards:
        shares_tokens = card.base.tokenizer_digest == model.tokenizer_digest
        is_base = shares_tokens and card.base.weights_digest == model.weights_digest
        if not (shares_tokens if use.method in _SHARING_TOKENS else is_base or use.method in apart):
            raise invalid(
                f"{use.method}: {use.name} was trained on {card.base.name}, "
                f"and does not fit {model.name}"
            )


def bases_for(uses: Sequence[Use], model: str = "") -> list[str]:
    """The model to write with, if it is given or one is plain, and then those that guides need."""
    cards = [(use.method, use.controller.card) for use in in_order_of_need(uses)]
    writer = model or next((card.base.name for _, card in cards if card.base.weights_digest), "")
    guides = [
        card.base.name
        for method, card in cards
        if method in _GUIDES and card.training.tune != Training.TUNE_FULL
    ]
    return list(dict.fromkeys(filter(None, [writer, *guides])))


@lru_cache(maxsize=256)
def _marked(message_type: Any) -> list[str]:
    marker = methods_pb2.names_controller
    return [field.name for field in message_type.fields if field.GetOptions().Extensions[marker]]
