"""What a controller's labels mean to a model."""

from collections.abc import Sequence
from typing import NamedTuple

from steerline.errors import invalid
from steerline.v1.controllers_pb2 import ControllerCard
from steerline.v1.training_pb2 import Training
from steerline.wording import unknown


class Condition(NamedTuple):
    """How a model is made to write for one label."""

    prefix: int | None = None
    """Which of the controller's prefixes."""
    code: str = ""
    """Text that goes before the prompt."""
    bias: float = 0.0


def is_classifier(card: ControllerCard) -> bool:
    """Whether it has a head that names labels. Any other controller with labels writes for them."""
    return card.training.WhichOneof("kind") in ("classifier", "pplm", "tagger", "query_value")


def head_rows(card: ControllerCard) -> int:
    """A tagger has a tag for outside, and for each type one that opens and one that goes on."""
    if card.training.HasField("tagger"):
        return 1 + 2 * len(card.labels)
    return 1 if card.training.HasField("query_value") else len(card.labels)


def has_topics(card: ControllerCard) -> bool:
    return card.training.gedi.topics


def label_index(card: ControllerCard, label: str) -> int:
    if not label:
        raise invalid(f"needs a label: one of {', '.join(card.labels)}")
    labels = [each.casefold() for each in card.labels]
    if label.casefold() not in labels:
        raise invalid(unknown("label", label, card.labels))
    return labels.index(label.casefold())


def condition_of(card: ControllerCard, label: str) -> Condition:
    if has_topics(card):
        return _topic_condition(card, label, holds=True)
    if label and not card.labels:
        raise invalid("has no labels, so leave the label out")
    index = label_index(card, label) if card.labels else 0
    if card.training.tune == Training.TUNE_PREFIX:
        return Condition(index, "", _bias(card, index))
    return Condition(None, f"{card.labels[index]}:\n" if label else "", _bias(card, index))


def rivals_of(card: ControllerCard, label: str, against: Sequence[str] = ()) -> list[Condition]:
    """What a label is told apart from: by default, the other labels of its aspect."""
    if has_topics(card) and not against:
        return [_topic_condition(card, label, holds=False)]
    if label.casefold() in map(str.casefold, against):
        raise invalid(f"{label!r} cannot be set against itself")
    others = against or [card.labels[at] for at in siblings(card, label_index(card, label))]
    return [condition_of(card, each) for each in others]


def siblings(card: ControllerCard, index: int) -> list[int]:
    """The other labels of a label's aspect."""
    aspects = card.aspects or [""] * len(card.labels)
    return [at for at, aspect in enumerate(aspects) if aspect == aspects[index] and at != index]


def _topic_condition(card: ControllerCard, topic: str, *, holds: bool) -> Condition:
    index, code = int(not holds), f" {topic.casefold()}:\n"
    if card.training.tune == Training.TUNE_PREFIX:
        return Condition(index, code, _bias(card, index))
    return Condition(None, ("true" if holds else "false") + code, _bias(card, index))


def _bias(card: ControllerCard, index: int) -> float:
    return card.biases[index] if card.biases else 0.0
