"""Rows from objects: JSON Lines, a JSON array, or a caller's dictionaries."""

import io
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain, islice

from steerline.errors import invalid
from steerline.rows import Row, column_name
from steerline.tables.headers import PATIENCE_ROWS, Needs, check_width
from steerline.tables.sources import Source
from steerline.wording import shown

MAX_ARRAY_CHARACTERS = 32_000_000
"""An array is parsed whole."""

_ADVICE = "write one object on each line"
_TOO_DEEP = "its lists or objects are nested too deeply"


def read_json(source: Source, needs: Needs) -> Iterator[Row]:
    """Yields nothing until one row has shown that the table has the columns."""
    is_array = source.first_line(MAX_ARRAY_CHARACTERS).startswith("[")
    rows = _read_array(source) if is_array else _read_lines(source)
    first: list[Row] = []
    for row in islice(rows, PATIENCE_ROWS):
        first.append(row)
        if not row.fault and needs.met_by(row.cells):
            return chain(first, rows)
    for row in first:
        if not row.fault:
            raise needs.unmet(list(row.cells))
    if first:
        raise ValueError(f"line {first[0].line}: {first[0].fault}")
    return rows


def given_row(number: int, cells: object) -> Row:
    """A caller's dictionary, read as a table's row is."""
    if not isinstance(cells, Mapping):
        raise invalid(f"line {number}: must be a text or a dictionary; got {shown(cells)}")
    row = _row(number, {key: _plain(value) for key, value in cells.items()})
    if row.fault:
        raise invalid(f"line {number}: {row.fault}")
    return row


def _plain(value: object) -> object:
    """Data frames hold NumPy's numbers and arrays, and NaN for an empty cell."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, float) and value != value:
        return None
    return list(value) if isinstance(value, tuple) else value


def _read_array(source: Source) -> Iterator[Row]:
    """Each object counts as a line."""
    whole = io.StringIO()
    for line in source.lines(MAX_ARRAY_CHARACTERS):
        whole.write(line)
        if whole.tell() > MAX_ARRAY_CHARACTERS:
            rule = f"a JSON array may have {MAX_ARRAY_CHARACTERS:,} characters"
            raise ValueError(f"{rule}; {_ADVICE}")
    try:
        records = _DECODER.decode(whole.getvalue().removeprefix("\ufeff"))
    except json.JSONDecodeError as error:
        fault = f"line {error.lineno}: not one JSON array ({_where(error)})"
        raise ValueError(f"{fault}; {_ADVICE}") from None
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    return (_row(number, record) for number, record in enumerate(records, 1))


def _read_lines(source: Source) -> Iterator[Row]:
    for number, line in source.filled_lines():
        try:
            # Files that were joined keep their byte-order marks.
            yield _row(number, _DECODER.decode(line.rstrip().removeprefix("\ufeff")))
        except json.JSONDecodeError as error:
            fault = f"not one whole JSON object ({_where(error)}); got {shown(line.strip())}"
            yield Row(number, fault=fault)
        except RecursionError:
            yield Row(number, fault=_TOO_DEEP)
        except ValueError as error:
            yield Row(number, fault=str(error))


def _where(error: json.JSONDecodeError) -> str:
    return f"{error.msg.removesuffix(' at')}: column {error.colno}"


def _row(number: int, record: object) -> Row:
    if not isinstance(record, dict):
        return Row(number, fault=f"expected a JSON object; got {shown(record)}")
    try:
        names = _new_names(tuple(record))
    except ValueError as error:
        return Row(number, fault=str(error))
    return Row(number, dict(zip(names, record.values(), strict=True)) if names else record)


@lru_cache(maxsize=16)
def _new_names(keys: tuple[object, ...]) -> Sequence[str]:
    """Empty if the keys are spelled as columns already."""
    check_width(len(keys))
    names = tuple(map(column_name, keys))
    _refuse_repeats(names)
    return () if names == keys else names


def _object(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(record := dict(pairs)) < len(pairs):
        _refuse_repeats(key for key, _ in pairs)
    return record


def _refuse_repeats(keys: Iterable[str]) -> None:
    for key, count in Counter(keys).items():
        if count > 1:
            raise ValueError(f"the key {shown(key)} occurs twice")


# Python writes a data frame's empty cell as NaN.
_DECODER = json.JSONDecoder(
    object_pairs_hook=_object, parse_constant=lambda word: _plain(float(word))
)
