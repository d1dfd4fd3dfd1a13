"""What the trainings behind queries start from, and need of their examples. It needs no torch."""

from collections.abc import Sequence
from itertools import pairwise

from steerline.errors import invalid
from steerline.v1.controllers_pb2 import ControllerCard
from steerline.v1.training_pb2 import Training, TrainingExample
from steerline.wording import shown
from steerline_evaluators.text.scripts import scripts_of

_SETTINGS = {
    "tagger": Training(model="sentence-transformers/all-MiniLM-L12-v2", rank=16, max_tokens=128),
    "query_index": Training(model="facebook/dinov2-small"),
    "query_writer": Training(model="facebook/bart-base", max_tokens=96, learning_rate=7e-4),
    "query_value": Training(model="sentence-transformers/all-MiniLM-L6-v2"),
}
BASES = {kind: training.model for kind, training in _SETTINGS.items()}
STARTER_TAGGER, STARTER_WRITER = "query-tagger", "query-writer"
_SCRIPT_SAMPLE = 2000


def settings(kind: str) -> Training:
    """Those in which the kind differs from other trainings."""
    return _SETTINGS.get(kind, Training())


def describe(card: ControllerCard, examples: Sequence[TrainingExample]) -> None:
    """Adds the scripts that the examples use, and a tagger's types."""
    kind = card.training.WhichOneof("kind")
    if kind not in _SETTINGS:
        return
    if kind == "tagger":
        card.labels.extend(_entity_types(examples))
    elif kind == "query_index" or not examples[0].source:
        raise invalid(f"{kind} learns from a catalogue and its clicks; use `queries train`")
    sample = examples[:: len(examples) // _SCRIPT_SAMPLE + 1]
    card.scripts.extend(scripts_of([each.source or each.text for each in sample]))


def _entity_types(examples: Sequence[TrainingExample]) -> list[str]:
    for each in examples:
        spans = sorted((span.start, span.end) for span in each.entities)
        for start, end in spans:
            if not start < end <= len(each.text):
                bounds = f"0 <= start < end <= {len(each.text)}"
                raise invalid(f"line {each.line}: an entity needs {bounds}, got {start} and {end}")
        if any(first[1] > second[0] for first, second in pairwise(spans)):
            raise invalid(f"line {each.line}: two entities overlap")
    types = {span.type.casefold() for each in examples for span in each.entities} - {""}
    if not types:
        raise invalid("tagger needs entities, and no example has one")
    for name in types:
        if "," in name or name != name.strip():
            raise invalid(f"an entity type may have no comma or outer space, got {shown(name)}")
    return sorted(types)
