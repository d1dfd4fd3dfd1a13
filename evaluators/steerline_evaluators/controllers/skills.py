"""Which methods can use a controller: what its card shows, against what their messages ask."""

from functools import cache

from steerline.catalogue import Catalogue, traits_of
from steerline.errors import invalid
from steerline.v1.controllers_pb2 import ControllerCard
from steerline.v1.methods_pb2 import ControllerNeeds as Needs
from steerline.v1.methods_pb2 import MethodTraits
from steerline.v1.training_pb2 import Training
from steerline_evaluators.controllers.labels import is_classifier

_FOR_QUERIES = ("tagger", "query_index", "query_value")


def methods_for(card: ControllerCard) -> list[str]:
    """The built-in ones: writers, then guides, then judges."""
    return [method.name for method in _built_in() if _meets(card, method.controller)]


def require_usable(name: str, card: ControllerCard, method: MethodTraits) -> None:
    if method.controller.WhichOneof("takes") and not _meets(card, method.controller):
        others = " or ".join(methods_for(card))
        advice = f", but with {others}" if others else ": it is for suggesting queries"
        raise invalid(f"{name} does not work with {method.name}{advice}")


def _meets(card: ControllerCard, needs: Needs) -> bool:
    return needs.training == card.training.WhichOneof("kind") or needs.skill in _skills(card)


def _skills(card: ControllerCard) -> list[Needs.Skill.ValueType]:
    kind, tune = card.training.WhichOneof("kind"), card.training.tune
    if kind in _FOR_QUERIES or any(kind == each.controller.training for each in _built_in()):
        return []
    if is_classifier(card):
        is_bare = tune == Training.TUNE_HEAD
        return [Needs.SKILL_CLASSIFYING, Needs.SKILL_HEAD, *[Needs.SKILL_BARE_HEAD] * is_bare]
    has_prefixes = tune == Training.TUNE_PREFIX
    if not card.labels:
        return [Needs.SKILL_PREFIXES if has_prefixes else Needs.SKILL_TUNED]
    # Codes go before the source, which would take an encoder's pass for each of them.
    if card.base.encoder_decoder and not has_prefixes:
        return [Needs.SKILL_CODES]
    skills = [Needs.SKILL_PREFIXES if has_prefixes else Needs.SKILL_CODES, Needs.SKILL_ONE_LABEL]
    if len(card.labels) > 1:
        skills.append(Needs.SKILL_RIVAL_LABELS)
        # A classifier has a text alone to go by.
        if not (card.base.encoder_decoder or card.HasField("source_end")):
            skills.append(Needs.SKILL_CLASSIFYING)
    return skills


@cache
def _built_in() -> list[MethodTraits]:
    return sorted(map(traits_of, Catalogue().types.values()), key=lambda each: each.controller.role)
