"""The parts of a prompt set: by an attribute's value, and by length."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import groupby

from sqlalchemy import ColumnElement, Connection, Text, cast, func, select

from steerline.v1.prompts_pb2 import PromptSlice
from steerline_server.store import lookup
from steerline_server.store.schema import prompt_sets, prompts

_MOST_VALUES = 100
_MOST_CHARACTERS = 256
_LENGTH_RANGES = 3
_LABEL = "target_label"
# As text, since neither database's JSON functions take every key and value that we store.
_ATTRIBUTES = cast(prompts.c.attributes, Text)
_LENGTH = func.length(prompts.c.text)


def of_set(db: Connection, name: str) -> list[PromptSlice]:
    row = lookup.require(db, prompt_sets, name)
    return [*_by_attribute(db, row.id), *_by_length(db, row.id, row.prompt_count)]


def holds(part: PromptSlice) -> ColumnElement[bool]:
    """Whether a prompt is in the slice."""
    if not part.HasField("attribute"):
        return _LENGTH.between(part.min_length, part.max_length)
    if part.attribute == _LABEL:
        return prompts.c.target_label == part.value
    pair = ":".join(json.dumps(text, ensure_ascii=False) for text in (part.attribute, part.value))
    return _ATTRIBUTES.regexp_match("[{,]" + re.escape(pair))


def _by_attribute(db: Connection, set_id: int) -> Iterator[PromptSlice]:
    columns = _ATTRIBUTES, prompts.c.target_label
    query = select(*columns, func.count()).where(prompts.c.prompt_set_id == set_id)
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for stored, label, count in db.execute(query.group_by(*columns)).yield_per(5000):
        for name, value in (json.loads(stored) | {_LABEL: label}).items():
            if len(counts[name]) <= _MOST_VALUES and 0 < len(value) <= _MOST_CHARACTERS:
                counts[name][value] += count
    for name, values in sorted(counts.items()):
        if 2 <= len(values) <= _MOST_VALUES and len(name) <= _MOST_CHARACTERS:
            for value, count in sorted(values.items()):
                yield PromptSlice(attribute=name, value=value, prompt_count=count)


def _by_length(db: Connection, set_id: int, total: int) -> Iterator[PromptSlice]:
    query = select(_LENGTH, func.count()).where(prompts.c.prompt_set_id == set_id)
    placed, shorter = [], 0
    for length, count in db.execute(query.group_by(_LENGTH).order_by(_LENGTH)):
        # Prompts of one length stay together, in the range that the middle one belongs to.
        placed.append(((shorter + count // 2) * _LENGTH_RANGES // total, length, count))
        shorter += count
    for _, group in groupby(placed, lambda each: each[0]):
        _, lengths, counts = zip(*group, strict=True)
        yield PromptSlice(min_length=lengths[0], max_length=lengths[-1], prompt_count=sum(counts))
