"""Which columns make the examples that an entity tagger learns from."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate

from steerline.errors import invalid
from steerline.requests import build
from steerline.rows import Row
from steerline.v1.controller_service_pb2 import TrainRequest
from steerline.v1.training_pb2 import EntitySpan, TrainingExample
from steerline.wording import shown

LABEL_COLUMNS = ("entities", "tags")
COLUMNS = (*LABEL_COLUMNS, "text", "title", "query", "tokens")


def tagged_example(held_out: bool, row: Row) -> TrainRequest:
    """From `tokens` and their BIO `tags`, or from a text and its `entities`."""
    if "tags" in row.cells:
        tokens = row.texts("tokens")
        text, spans = " ".join(tokens), _from_tags(tokens, row.texts("tags"))
    else:
        text = row.text(next((n for n in ("text", "title", "query") if row.cells.get(n)), "text"))
        spans = [_span(text, entity) for entity in _entities(row)]
    fields = {"text": text, "entities": spans, "validation": held_out or None, "line": row.line}
    return TrainRequest(examples=[build(TrainingExample, **fields)])


def _from_tags(tokens: Sequence[str], tags: Sequence[str]) -> list[EntitySpan]:
    if len(tokens) != len(tags):
        raise invalid(f"tags must be as many as the {len(tokens)} tokens; got {len(tags)}")
    starts, before = accumulate((len(token) + 1 for token in tokens), initial=0), ""
    spans: list[EntitySpan] = []
    for token, tag, start in zip(tokens, tags, starts, strict=False):
        if not re.fullmatch("O|[BI]-.+", tag):
            raise invalid(f"a tag must be O, B-TYPE or I-TYPE; got {shown(tag)}")
        if tag[0] == "I" and tag[2:] == before:
            spans[-1].end = start + len(token)
        elif tag != "O":
            spans.append(build(EntitySpan, type=tag[2:], start=start, end=start + len(token)))
        before = tag[2:]
    return spans


def _entities(row: Row) -> Iterator[Mapping[str, object]]:
    cell = row.cells.get("entities") or []
    try:
        entities = json.loads(cell) if isinstance(cell, str) else cell
    except (ValueError, RecursionError):
        entities = None
    if not isinstance(entities, list) or not all(isinstance(each, Mapping) for each in entities):
        example = '[{"type": "colour", "text": "red"}]'
        raise invalid(f"entities must be a JSON list such as {example}; got {shown(cell)}")
    yield from entities


def _span(text: str, entity: Mapping[str, object]) -> EntitySpan:
    kind, start, end, words = (entity.get(key) for key in ("type", "start", "end", "text"))
    if not isinstance(kind, str) or not kind.strip():
        raise invalid(f"an entity needs a type; got {shown(dict(entity))}")
    if start is None and end is None and isinstance(words, str) and words:
        alone = rf"(?<![A-Za-z0-9]){re.escape(words)}(?![A-Za-z0-9])"
        if not (found := re.search(alone, text) or re.search(re.escape(words), text, re.I)):
            raise invalid(f"the entity {shown(words)} is not in its text")
        start, end = found.span()
    if type(start) is not int or type(end) is not int or not 0 <= start < end <= len(text):
        raise invalid(f"an entity needs its text, or a start and an end; got {shown(dict(entity))}")
    if words is not None and text[start:end].casefold() != str(words).casefold():
        raise invalid(
            f"characters {start} to {end} are {shown(text[start:end])}, not {shown(words)}"
        )
    return build(EntitySpan, type=kind.strip(), start=start, end=end)
