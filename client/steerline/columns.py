"""Which columns make a prompt or an output, in a user's table or in plain dictionaries."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

from steerline.errors import SteerlineError, invalid, prefixed
from steerline.requests import M, build
from steerline.rows import REPEATED, Row
from steerline.tables import Table
from steerline.tables.objects import given_row
from steerline.uploads import MAX_ROWS
from steerline.v1.prompts_pb2 import Example, Prompt

Prompts = Table | Iterable[str | Mapping[str, object] | Prompt]
Examples = Table | Iterable[str | Mapping[str, object] | Example]

PROMPT_COLUMNS = ("prompt", "id", "references", "source", "required_words", "target_label")
OUTPUT_COLUMNS = ("text", "error", "latency", "generated_tokens")

_REFERENCE = re.compile(r"references?(_?\d+)?")
_BETWEEN_WORDS = re.compile(r"[,;|，；、\n]")


def read_prompts(given: Prompts) -> Iterator[Prompt]:
    # Columns that were mapped are not kept again under their old names.
    used = {*PROMPT_COLUMNS, *(given.mapped.values() if isinstance(given, Table) else ())}
    return read_rows(given, Prompt, PROMPT_COLUMNS, partial(_stored_prompt, used))


def read_scored(given: Examples) -> Iterator[Example]:
    return read_rows(given, Example, (*OUTPUT_COLUMNS, *PROMPT_COLUMNS, "prompt_id"), _scored)


def read_imported(given: Examples, variant: str | None) -> Iterator[Example]:
    columns = (*OUTPUT_COLUMNS, "prompt", "id", "prompt_id", "variant")
    first = ""
    for example in read_rows(given, Example, columns, partial(_imported, variant)):
        if variant:
            # It gives one system a new name, and must not make one of several.
            first = first or example.variant
            if example.variant not in ("", first):
                raise invalid(
                    f"line {example.line}: the variant column has both {first} and "
                    f"{example.variant}, so leave out --variant"
                )
            example.variant = variant
        yield example


def read_rows(
    given: Table | Iterable[Any],
    message_type: type[M],
    columns: tuple[str, ...],
    convert: Callable[[Row], M],
    needed: int = 1,
    *,
    one_of: Sequence[str] = (),
    most: int = MAX_ROWS,
) -> Iterator[M]:
    """`convert` reads `columns`. It needs the first `needed` of them, and any of `one_of`."""
    if isinstance(given, Table):
        given.check_names(dict.fromkeys([*columns, *one_of]))
        place, items = f"{given.path}: ", given.rows(columns[:needed], one_of, most)
    elif isinstance(given, str | Mapping) or not isinstance(given, Iterable):
        raise invalid("give a list of rows, or Table(path) for a file")
    else:
        place, items = "", iter(given)
    for number, item in enumerate(items, 1):
        if isinstance(item, Row):
            row = item
        elif isinstance(item, message_type):
            yield item
            continue
        else:
            row = given_row(number, {columns[0]: item} if isinstance(item, str) else item)
        try:
            yield from map(convert, _samples(row)) if message_type is Example else [convert(row)]
        except SteerlineError:
            # Entered only now, since it takes as long as reading a row.
            with prefixed(f"{place}line {row.line}"):
                raise


def _samples(row: Row) -> list[Row]:
    """`steerline generate --n` writes all its texts in `outputs`, and the first in `text` too."""
    outputs = row.cells.get("outputs")
    if not isinstance(outputs, list) or len(outputs) < 2:
        return [row]
    own = [
        {"text": each["text"], "generated_tokens": each.get("tokens")}
        for each in outputs
        if isinstance(each, dict) and "text" in each
    ]
    if len(own) < len(outputs) or own[0]["text"] != row.cells.get("text"):
        return [row]
    return [replace(row, cells={**row.cells, **cells}) for cells in own]


def _stored_prompt(used: Collection[str], row: Row) -> Prompt:
    row.text("prompt")
    references = reference_columns(tuple(row.cells))
    attributes = {
        name: value if isinstance(value, str) else _spelled(value)
        for name, value in row.cells.items()
        if name and name not in used and name not in references
        if value is not REPEATED and value not in (None, "")
    }
    fields = _prompt_fields(row)
    return build(Prompt, id=row.id("id"), attributes=attributes, line=row.line, **fields)


def _scored(row: Row) -> Example:
    fields = _prompt_fields(row)
    # Beside a prompt, an `id` may be the output's own, and would part outputs that share one.
    key = row.id("prompt_id") or (None if fields["text"] or fields["source"] else row.id("id"))
    # It only tells systems apart here, so it need not be a valid name.
    variant = str(row.cells.get("variant") or "")[:64]
    return _example(row, build(Prompt, id=key, **fields), variant or None)


def _imported(variant: str | None, row: Row) -> Example:
    named = row.key("variant")
    if not (named or variant):
        raise invalid("give --variant, or a variant column")
    key = row.id("prompt_id") or row.id("id")
    return _example(row, build(Prompt, id=key, text=row.optional_text("prompt")), variant=named)


def _prompt_fields(row: Row) -> dict[str, Any]:
    words = row.texts("required_words")
    if words == [row.cells.get("required_words")]:
        words = [word.strip() for word in _BETWEEN_WORDS.split(words[0]) if word.strip()]
    references = reference_columns(tuple(row.cells))
    return {
        "text": row.optional_text("prompt") or None,
        "references": [text for name in references for text in row.texts(name)],
        "source": row.optional_text("source") or None,
        "required_words": words,
        "target_label": row.key("target_label"),
    }


def _example(row: Row, prompt: Prompt, variant: str | None = None) -> Example:
    fields: dict[str, Any] = {"prompt": prompt, "line": row.line, "variant": variant}
    # `steerline generate` writes an error as an object, and the latency as compute_seconds.
    error = row.cells.get("error")
    error = error.get("message") if isinstance(error, dict) else row.optional_text("error")
    if error and str(error).strip():
        return build(Example, error=error, **fields)
    if "text" not in row.cells:
        row.absent("text")
    if (text := row.optional_text("text")) is None:
        return build(Example, error="text is null", **fields)
    fields["generated_tokens"] = row.whole("generated_tokens")
    fields["latency"] = row.number("latency" if "latency" in row.cells else "compute_seconds")
    return build(Example, text=text, **fields)


@lru_cache(maxsize=64)
def reference_columns(names: tuple[str, ...]) -> list[str]:
    """In the order of their numbers, since the first stands for people in a run."""
    found = [name for name in names if _REFERENCE.fullmatch(name)]
    return sorted(found, key=lambda name: (name != "references", len(name), name))


def _spelled(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    is_json = isinstance(value, list | dict | bool)
    return json.dumps(value, ensure_ascii=False, default=str) if is_json else str(value)
