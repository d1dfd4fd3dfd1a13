"""Reads users' tables: CSV, TSV or JSON Lines, gzipped or not, and xlsx.

Nothing is trimmed or converted. A fault in the whole file is raised; a fault in one row stays with
that row, so that the caller can go on with the rest.
"""

import csv
import gzip
import io
import json
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from steerline.errors import invalid
from steerline.wording import shown

_DELIMITERS = {".csv": ",;\t|", ".tsv": "\t,;|"}
_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_GZIP_MAGIC = b"\x1f\x8b"
_QUOTING = 'put such text in double quotes, and write a quote inside it as ""'

# A record's first line and its cells.
_Record = tuple[int, Sequence[object]]


@dataclass(frozen=True)
class Row:
    line: int
    """Where the row starts in its file, counted from 1."""
    cells: Mapping[str, object] = field(default_factory=dict)
    """By column name in lower case."""
    fault: str | None = None
    """Why the row could not be read."""

    def text(self, column: str) -> str:
        """The exact text of a cell, or an error that says why there is none."""
        value = self.cells.get(column)
        if self.fault:
            raise invalid(self.fault)
        if value is None or value == "":
            raise invalid(f"{column} is {'empty' if column in self.cells else 'missing'}")
        if not isinstance(value, str):
            # 007 and 7, or 50% and 0.5, are one number and different texts.
            raise invalid(
                f"{column} must be text (quoted in JSON, formatted as text in a spreadsheet); "
                f"got {shown(value)}"
            )
        return value


class _NoHeader(ValueError):
    pass


def read_table(path: Path, columns: Collection[str]) -> list[Row]:
    """The rows of a table that has the given lower-case `columns`. Blank rows are left out."""
    try:
        rows = _read(path, columns)
        if not rows:
            raise ValueError("it has no rows")
        if all(row.fault for row in rows):
            raise ValueError(f"line {rows[0].line}: {rows[0].fault}")
        if not any(row.cells.keys() >= set(columns) for row in rows):
            raise _no_header(columns, next(row.cells for row in rows if not row.fault))
    except (OSError, EOFError, zlib.error, CalamineError, ValueError) as error:
        raise invalid(f"{path}: {getattr(error, 'strerror', None) or error}") from None
    return rows


def _read(path: Path, columns: Collection[str]) -> list[Row]:
    data = path.read_bytes()
    if data.startswith(_GZIP_MAGIC):
        data = gzip.decompress(data)
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix == ".xlsx":
        return _read_workbook(data, columns)
    if suffix in _DELIMITERS:
        return _read_delimited(_decode(data), _DELIMITERS[suffix], columns)
    if suffix in _JSON_SUFFIXES:
        return _read_json_lines(_decode(data))
    raise ValueError("the name must end in .csv, .tsv, .jsonl or .xlsx, with or without .gz")


def _decode(data: bytes) -> str:
    advice = 'is not UTF-8 text; save the file as UTF-8 (in Excel, "CSV UTF-8")'
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} {advice}") from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise ValueError(f"line {line} has a NUL byte, so it {advice}")
    return text


def _read_json_lines(text: str) -> list[Row]:
    if text.lstrip().startswith("["):
        raise ValueError("it holds a JSON array; write one object on each line")
    # Unlike splitlines, this leaves U+2028 and its kin inside their strings.
    lines = enumerate(io.StringIO(text, newline=""), 1)
    return [_json_row(number, line) for number, line in lines if line.strip()]


def _json_row(number: int, line: str) -> Row:
    try:
        record = json.loads(line, object_pairs_hook=_without_repeats)
        if not isinstance(record, dict):
            raise ValueError(f"expected a JSON object; got {shown(record)}")
        return Row(number, _without_repeats((_name(key), value) for key, value in record.items()))
    except json.JSONDecodeError as error:
        return Row(number, fault=f"not one whole JSON object ({error.msg}: column {error.pos + 1})")
    except (ValueError, RecursionError) as error:
        return Row(number, fault=str(error))


def _without_repeats(pairs: Iterable[tuple[str, object]]) -> dict[str, object]:
    record: dict[str, object] = {}
    for key, value in pairs:
        if key in record:
            raise ValueError(f"the key {shown(key)} occurs twice")
        record[key] = value
    return record


def _read_delimited(text: str, delimiters: str, columns: Collection[str]) -> list[Row]:
    """Uses the first delimiter under which the header has the columns."""
    csv.field_size_limit(max(len(text), csv.field_size_limit()))
    failures = []
    for delimiter in delimiters:
        records = _split(text, delimiter)
        try:
            header = _find_header(records, columns)
        except ValueError as failure:
            failures.append(failure)
            continue
        if len(header) > 1 and all(str(name).startswith(" ") for name in header[1:]):
            # The header shows that in this file a space belongs to each delimiter.
            records = _split(text, delimiter, spaced=True)
            header = _find_header(records, columns)
        return _rows(header, records, columns, delimiter)
    raise failures[0]


def _split(text: str, delimiter: str, *, spaced: bool = False) -> Iterator[_Record]:
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=spaced, strict=True)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error:
        message = f"line {line}: a cell opens with a quote and does not end with one; {_QUOTING}"
        raise ValueError(message) from None


def _read_workbook(data: bytes, columns: Collection[str]) -> list[Row]:
    """Uses the one visible sheet that has the columns."""
    tables, failures = {}, []
    with CalamineWorkbook.from_filelike(io.BytesIO(data)) as book:
        for sheet in book.sheets_metadata:
            if (sheet.typ, sheet.visible) != (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible):
                continue
            page = book.get_sheet_by_name(sheet.name, load_merged_cells=False)
            grid = page.to_python(skip_empty_area=False, preserve_errors=True)
            records = enumerate(cast(list[list[object]], grid), 1)
            try:
                tables[sheet.name] = _rows(_find_header(records, columns), records, columns)
            except _NoHeader as failure:
                failures.append(failure)
    if len(tables) > 1:
        raise ValueError(f"the sheets {shown(list(tables))} each hold such a table; keep one")
    if not tables:
        raise failures[0] if failures else ValueError("it has no visible sheet")
    return tables.popitem()[1]


def _find_header(records: Iterator[_Record], columns: Collection[str]) -> Sequence[object]:
    """Consumes the records up to the header. Only titles and comments may stand above it."""
    first: list[object] = []
    for _, cells in records:
        if set(map(_name, cells)) >= set(columns):
            return cells
        filled = [cell for cell in cells if not _is_blank(cell)]
        first = first or filled
        if len(filled) > 1 and not _name(filled[0]).startswith("#"):
            raise _no_header(columns, filled)
    raise _no_header(columns, first)


def _rows(
    header: Sequence[object],
    records: Iterable[_Record],
    columns: Collection[str],
    delimiter: str = "",
) -> list[Row]:
    names = [_name(cell) for cell in header]
    for column in columns:
        if names.count(column) > 1:
            raise ValueError(f"the header has the column {column} twice")
    rows = []
    for line, cells in records:
        # In a file of one column, "" is an empty cell and not a blank line.
        if all(map(_is_blank, cells)) and not (delimiter and cells == [""]):
            continue
        if len(cells) != len(names):
            fault = f"the header has {len(names)} cell(s) and this row has {len(cells)}"
            cause = shown(delimiter) if len(cells) > len(names) else "a line break"
            rows.append(Row(line, fault=f"{fault}; if a cell holds {cause}, {_QUOTING}"))
        elif delimiter == "\t" and any(_holds_rows(str(cell), len(names)) for cell in cells):
            rows.append(Row(line, fault=f"an opening quote takes in the rows below it; {_QUOTING}"))
        elif [_name(cell) for cell in cells] == names:
            rows.append(Row(line, fault="this row repeats the header"))
        else:
            rows.append(Row(line, dict(zip(names, cells, strict=True))))
    return rows


def _holds_rows(cell: str, width: int) -> bool:
    """Most programs write TSV unquoted, where two stray quotes would make many rows one cell."""
    return width > 1 and any(line.count("\t") == width - 1 for line in cell.split("\n")[1:])


def _is_blank(cell: object) -> bool:
    return isinstance(cell, str) and not cell.strip(" \t")


def _name(cell: object) -> str:
    return str(cell).strip().strip('\ufeff"').lower()


def _no_header(columns: Collection[str], found: Iterable[object]) -> _NoHeader:
    names = list(found)
    seen = f"found {shown(names)}" if names else "it is empty"
    return _NoHeader(f"needs a column named {' and '.join(columns)}, but {seen}")
