"""Which columns make the examples that a controller learns from."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial

from steerline import entity_columns
from steerline.columns import read_rows, reference_columns
from steerline.errors import invalid
from steerline.requests import build
from steerline.rows import Row, column_name
from steerline.tables import Table
from steerline.v1.controller_service_pb2 import TrainRequest
from steerline.v1.training_pb2 import TrainingExample
from steerline.wording import unknown

Rows = Table | Iterable[str | Mapping[str, object]]

_COLUMNS = ("text", "references", "turns", "source", "prompt", "label")
_TEXT_COLUMNS = ("text", "references", "turns", "reference", "reference_1", "reference1")
_MOST_SUGGESTIONS = 100


def read_examples(
    data: Rows, validation: Rows | None, labels: Collection[str], aspects: Sequence[str]
) -> Iterator[TrainingExample]:
    """With `labels`, any other label is dropped, and so is a row that is then left with none."""
    aspects = list(map(column_name, aspects))
    wanted, seen_aspects = set(map(str.casefold, labels)), set[str]()
    # A label matches in any case, as in a request, and keeps its first spelling.
    spellings: dict[str, str] = {}
    for rows, held_out in ((data, False), (validation, True)):
        convert = partial(_examples, aspects or ["label"], held_out)
        for example in _read(rows, convert, _COLUMNS, _TEXT_COLUMNS):
            given = dict(example.labels)
            seen_aspects.update(given)
            for aspect, label in given.items():
                if not wanted or label.casefold() in wanted:
                    example.labels[aspect] = spellings.setdefault(label.casefold(), label)
                    continue
                del example.labels[aspect]
                if len(spellings) < _MOST_SUGGESTIONS:
                    spellings.setdefault(label.casefold(), label)
            if example.labels or not given:
                yield example
    for aspect in set(aspects) - seen_aspects:
        raise invalid(f"aspect: no row has a value in the column {aspect}")
    for label in labels:
        if label.casefold() not in spellings:
            raise invalid(f"label: {unknown('label', label, sorted(spellings.values()))}")


def read_tagged(data: Rows, validation: Rows | None) -> Iterator[TrainingExample]:
    for rows, held_out in ((data, False), (validation, True)):
        convert = partial(entity_columns.tagged_example, held_out)
        yield from _read(rows, convert, entity_columns.COLUMNS, entity_columns.LABEL_COLUMNS)


def _read(
    rows: Rows | None,
    convert: Callable[[Row], TrainRequest],
    columns: tuple[str, ...],
    one_of: Sequence[str],
) -> Iterator[TrainingExample]:
    if rows is not None:
        for request in read_rows(rows, TrainRequest, columns, convert, needed=0, one_of=one_of):
            yield from request.examples


def _examples(aspects: Sequence[str], held_out: bool, row: Row) -> TrainRequest:
    """A row's examples, in a message that can hold several."""
    labels = {aspect: label for aspect in aspects if (label := row.key(aspect))}
    source = row.optional_text("source") or row.optional_text("prompt") or None
    references = [text for name in reference_columns(tuple(row.cells)) for text in row.texts(name)]
    pairs: list[tuple[str | None, str]]
    if (row.optional_text("text") or "").strip() or not (references or "turns" in row.cells):
        if "text" not in row.cells:
            columns = ", ".join(row.cells)
            raise invalid(f"needs text, references or turns (see --column), and has {columns}")
        if (text := row.text("text")).isspace():
            raise invalid("text is empty")
        pairs = [(source, text)]
    elif references:
        pairs = [(source, text) for text in references]
    elif len(turns := row.texts("turns")) > 1:
        pairs = [("\n".join(turns[:at]), turns[at]) for at in range(1, len(turns))]
    else:
        raise invalid("turns must be a list of two or more texts")
    shared = {"labels": labels, "validation": held_out or None, "line": row.line}
    return TrainRequest(
        examples=[build(TrainingExample, source=said, text=text, **shared) for said, text in pairs]
    )
