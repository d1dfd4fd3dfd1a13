"""What each kind of training needs of its data, and the settings that suit it."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

from steerline.errors import invalid
from steerline.v1.controllers_pb2 import ControllerCard
from steerline.v1.training_pb2 import Training, TrainingExample
from steerline.wording import enum_word, shown, unknown
from steerline_workers.queries import defaults as query_defaults

PREFIX, LORA = Training.TUNE_PREFIX, Training.TUNE_LORA
FULL, HEAD = Training.TUNE_FULL, Training.TUNE_HEAD
BLOCK = Training.TUNE_BLOCK
MOST_LABELS = 64
_LEARNING_RATES = {PREFIX: 0.02, LORA: 1e-3, FULL: 5e-5, HEAD: 0.01, BLOCK: 2e-3}
_FROM_SCRATCH_RATE = 1e-3


class Labels(Enum):
    UNUSED = auto()
    OPTIONAL = auto()
    ONE_OR_MORE = auto()
    TWO_OR_MORE = auto()
    PARTIAL = auto()
    """Of several aspects, any of which an example may lack."""


class Kind(NamedTuple):
    labels: Labels
    tunes: Sequence[Training.Tune.ValueType]
    """The first is the default."""
    steps: int = 300
    batch_size: int = 8
    takes_sources: bool = True
    max_tokens: int = 64
    needs_sources: bool = False


KINDS = {
    "prefix": Kind(Labels.OPTIONAL, [PREFIX]),
    "unsupervised_prefix": Kind(Labels.UNUSED, [PREFIX], takes_sources=False),
    "aspect_prefix": Kind(Labels.PARTIAL, [PREFIX], takes_sources=False),
    "gedi": Kind(Labels.TWO_OR_MORE, [PREFIX, LORA, FULL]),
    "dexperts": Kind(Labels.ONE_OR_MORE, [PREFIX, LORA, FULL]),
    "ctrl": Kind(Labels.ONE_OR_MORE, [LORA, FULL]),
    "classifier": Kind(Labels.TWO_OR_MORE, [LORA, HEAD], batch_size=16, takes_sources=False),
    "pplm": Kind(Labels.TWO_OR_MORE, [HEAD], batch_size=32, takes_sources=False),
    "likelihood": Kind(Labels.UNUSED, [LORA, FULL]),
    "simctg": Kind(Labels.UNUSED, [LORA, FULL]),
    "unlikelihood": Kind(Labels.UNUSED, [LORA, FULL]),
    "itf": Kind(Labels.UNUSED, [LORA, FULL]),
    "ctrlsum": Kind(Labels.UNUSED, [LORA, FULL], max_tokens=448, needs_sources=True),
    "gsum": Kind(Labels.UNUSED, [LORA, FULL], max_tokens=448, needs_sources=True),
    "cocon": Kind(Labels.UNUSED, [BLOCK], batch_size=16, takes_sources=False, max_tokens=30),
    "backward": Kind(Labels.UNUSED, [LORA, FULL], needs_sources=True),
    "l2w": Kind(Labels.UNUSED, [HEAD], batch_size=32),
    "rewriter": Kind(Labels.UNUSED, [LORA, FULL], batch_size=16, takes_sources=False),
    "tagger": Kind(Labels.UNUSED, [LORA], steps=1500, batch_size=32, takes_sources=False),
    "query_index": Kind(Labels.UNUSED, [HEAD], steps=100),
    "query_writer": Kind(Labels.UNUSED, [LORA], steps=240, batch_size=16),
    "query_value": Kind(Labels.UNUSED, [LORA], steps=400, batch_size=32),
}


def kind_of(training: Training) -> str:
    return training.WhichOneof("kind") or ""


def tune_name(tune: Training.Tune.ValueType) -> str:
    return enum_word(Training.Tune, tune)


def completed(given: Training) -> Training:
    """The settings with every default filled in. One that would have no effect is refused."""
    name, kind = kind_of(given), KINDS[kind_of(given)]
    tunes = [tune for tune in kind.tunes if tune == FULL or not given.config]
    if not tunes:
        raise invalid(f"config: {name} needs a trained base model")
    tune = given.tune or tunes[0]
    if tune not in tunes:
        choices = " or ".join(map(tune_name, tunes))
        raise invalid(f"tune: must be {choices} for this training, got {tune_name(tune)}")
    for field, needed in (("slots", PREFIX), ("rank", LORA)):
        if getattr(given, field) and tune != needed:
            raise invalid(f"{field}: has no effect unless tune is {tune_name(needed)}")
    training = Training(
        steps=kind.steps,
        batch_size=kind.batch_size,
        learning_rate=_FROM_SCRATCH_RATE if given.config else _LEARNING_RATES[tune],
        max_tokens=kind.max_tokens,
        seed=0,
        slots=10 if tune == PREFIX else None,
        rank=8 if tune == LORA else None,
    )
    training.MergeFrom(query_defaults.settings(name))
    training.MergeFrom(given)
    training.tune = tune
    return training


def first_card(training: Training, examples: Sequence[TrainingExample]) -> ControllerCard:
    """A card with the settings and the labels, if the examples suit the training."""
    name, kind = kind_of(training), KINDS[kind_of(training)]
    if sum(not each.validation for each in examples) < 2:
        raise invalid("training needs at least two examples that are not held out")
    _check_sources(examples, name, kind)
    card = ControllerCard(training=training)
    if kind.labels is not Labels.UNUSED:
        by_aspect = _labels_by_aspect(examples, name, kind)
        card.labels.extend(label for labels in by_aspect.values() for label in labels)
        if kind.labels is Labels.PARTIAL:
            card.aspects.extend(aspect for aspect, own in by_aspect.items() for _ in own)
    query_defaults.describe(card, examples)
    _check_labels(card.labels)
    for field, _ in training.prefix.ListFields() if len(card.labels) < 2 else ():
        raise invalid(f"prefix.{field.name}: has no effect without two labels")
    _check_shares(card, name)
    if name != "prefix" or len(card.labels) > 1:
        _record_defaults(getattr(card.training, name))
    return card


def _record_defaults(params: Any) -> None:
    """A later release may have others."""
    for field in params.DESCRIPTOR.fields:
        if field.has_default_value:
            setattr(params, field.name, getattr(params, field.name))


def _check_shares(card: ControllerCard, name: str) -> None:
    if not (shares := getattr(getattr(card.training, name), "shares", None)):
        return
    if card.training.gedi.topics:
        raise invalid("gedi.shares: has no effect with topics")
    for label in sorted(shares.keys() - set(card.labels)):
        raise invalid(f"{name}.shares: {unknown('label', label, card.labels)}")
    for label in sorted(set(card.labels) - shares.keys()):
        raise invalid(f"{name}.shares: {shown(label)} has none; give one for every label")


def _check_sources(examples: Sequence[TrainingExample], name: str, kind: Kind) -> None:
    if any(each.source for each in examples):
        if not kind.takes_sources:
            raise invalid(f"{name} learns from texts alone, and the examples have a source")
        for each in examples:
            if not each.source.strip():
                raise invalid(f"line {each.line}: has no source, while other examples have one")
    elif kind.needs_sources:
        raise invalid(f"{name} needs a source or turns, and no example has one")


def _labels_by_aspect(
    examples: Sequence[TrainingExample], name: str, kind: Kind
) -> dict[str, list[str]]:
    found: defaultdict[str, set[str]] = defaultdict(set)
    for each in examples:
        for aspect, label in each.labels.items() if not each.validation else ():
            found[aspect].add(label)
    if not found and kind.labels is Labels.OPTIONAL:
        return {}
    if not found:
        raise invalid(f"{name} needs labels, and no example has one")
    if kind.labels is not Labels.PARTIAL and len(found) > 1:
        raise invalid(f"{name} takes one label; for several aspects, train aspect_prefix")
    for aspect, labels in found.items():
        if len(labels) < 2 and kind.labels in (Labels.TWO_OR_MORE, Labels.PARTIAL):
            raise invalid(f"{name} needs two values of {aspect}, and all are {shown(min(labels))}")
    for each in examples:
        if not each.labels and kind.labels is not Labels.PARTIAL:
            raise invalid(f"line {each.line}: has no label, while other examples have one")
        for aspect, label in each.labels.items():
            if label not in found.get(aspect, ()):
                raise invalid(f"line {each.line}: only held-out examples have {shown(label)}")
    return {aspect: sorted(found[aspect]) for aspect in sorted(found)}


def _check_labels(labels: Sequence[str]) -> None:
    if len(labels) > MOST_LABELS:
        raise invalid(f"a controller may have {MOST_LABELS} labels, got {len(labels)}")
    seen: dict[str, str] = {}
    for label in labels:
        # A slip in one cell would otherwise become a class, and a rival of the label it meant.
        plain = unicodedata.normalize("NFKC", label).casefold().rstrip(".。")
        if plain in seen and seen[plain] == label:
            raise invalid(f"the label {shown(label)} is in two aspects")
        if plain in seen:
            raise invalid(f"one label is spelled both {shown(seen[plain])} and {shown(label)}")
        seen[plain] = label
