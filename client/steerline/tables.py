"""Reads users' tables: CSV, TSV or JSON Lines, gzipped or not, and xlsx.

Nothing is trimmed or converted. A fault in the whole file is raised; a fault in one row stays with
that row, so that the caller can go on with the rest.
"""

import codecs
import csv
import gzip
import io
import itertools
import json
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import cast

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from steerline.errors import invalid
from steerline.formulas import mark_unsaved
from steerline.rows import REPEATED, Row
from steerline.wording import shown

MAX_LINE_CHARACTERS = 1 << 24

_DELIMITERS = {".csv": ",;\t|", ".tsv": "\t,;|"}
_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_GZIP_MAGIC = b"\x1f\x8b"
_QUOTING = 'put such text in double quotes, and write a quote inside it as ""'
_TOTALS = ("total", "totals", "sum", "合计", "总计")
# After this many rows without the columns, the file is taken to lack them.
_PATIENCE_ROWS = 1000

# A record's first line and its cells.
_Record = tuple[int, Sequence[object]]

# Bytes that are not text become NUL, so that the line that holds them can be named.
codecs.register_error("steerline.nul", lambda error: ("\0", cast(UnicodeDecodeError, error).end))


@dataclass(frozen=True)
class Table:
    """A user's file, and what they said about it."""

    path: Path | str
    encoding: str | None = None
    """UTF-8 unless it is given. It is never guessed."""
    names: Mapping[str, str] = field(default_factory=dict)
    """The file's own name for a column, by ours."""

    @property
    def mapped(self) -> dict[str, str]:
        """`names`, spelled as a row's cells are."""
        return {column_name(ours): column_name(theirs) for ours, theirs in self.names.items()}

    def rows(self, columns: Collection[str]) -> Iterator[Row]:
        """The rows, one at a time, if the table has the lower-case `columns`. None is blank."""
        names = self.mapped
        needed = [*(column for column in columns if column not in names), *names.values()]
        try:
            rows = _checked(_read(self, needed), needed)
            yield from (_renamed(row, names) for row in rows) if names else rows
        except (OSError, EOFError, zlib.error, CalamineError, ValueError) as error:
            raise invalid(f"{self.path}: {getattr(error, 'strerror', None) or error}") from None


def read_table(path: Path, columns: Collection[str]) -> list[Row]:
    return list(Table(path).rows(columns))


def given_row(number: int, cells: object) -> Row:
    """A caller's dictionary, read as a table's row is."""
    if not isinstance(cells, Mapping):
        raise invalid(f"line {number}: must be a text or a dictionary; got {shown(cells)}")
    try:
        pairs = ((column_name(key), _plain(value)) for key, value in cells.items())
        return Row(number, _without_repeats(pairs))
    except ValueError as error:
        raise invalid(f"line {number}: {error}") from None


def _plain(value: object) -> object:
    """Data frames hold NumPy's numbers and arrays."""
    if hasattr(value, "tolist"):
        return value.tolist()
    return list(value) if isinstance(value, tuple) else value


class _NoHeader(ValueError):
    pass


def _checked(rows: Iterator[Row], columns: Collection[str]) -> Iterator[Row]:
    """Yields nothing until one row has shown that the table has the columns."""
    first: list[Row] = []
    for row in itertools.islice(rows, _PATIENCE_ROWS):
        first.append(row)
        if row.cells.keys() >= set(columns):
            return itertools.chain(first, rows)
    if not first:
        raise ValueError("it has no rows")
    if all(row.fault for row in first):
        raise ValueError(f"line {first[0].line}: {first[0].fault}")
    raise _no_header(columns, next(row.cells for row in first if not row.fault))


def _renamed(row: Row, names: Mapping[str, str]) -> Row:
    others = {name: value for name, value in row.cells.items() if name not in names}
    ours = {name: row.cells[theirs] for name, theirs in names.items() if theirs in row.cells}
    return replace(row, cells=others | ours)


def _read(table: Table, columns: Collection[str]) -> Iterator[Row]:
    with _open(table.path) as file:
        suffix = Path(str(table.path).lower().removesuffix(".gz")).suffix
        if suffix == ".xlsx":
            if table.encoding:
                raise ValueError("--encoding has no effect on a workbook")
            return iter(_read_workbook(file.read(), columns))
    if suffix in _DELIMITERS:
        return _read_delimited(partial(_lines, table), _DELIMITERS[suffix], columns)
    if suffix in _JSON_SUFFIXES:
        return _read_json_lines(_lines(table))
    raise ValueError("the name must end in .csv, .tsv, .jsonl or .xlsx, with or without .gz")


def _open(path: Path | str) -> io.BufferedReader | gzip.GzipFile:
    with Path(path).open("rb") as file:
        packed = file.read(len(_GZIP_MAGIC)) == _GZIP_MAGIC
    return gzip.GzipFile(path) if packed else Path(path).open("rb")


def _lines(table: Table) -> Iterator[str]:
    """Unlike splitlines, this leaves U+2028 and its kin inside their cells."""
    encoding = table.encoding or "UTF-8"
    with _open(table.path) as file:
        try:
            text = io.TextIOWrapper(file, encoding, "steerline.nul", newline="")
        except LookupError:
            raise ValueError(f"no text encoding is named {shown(encoding)}") from None
        for number, line in enumerate(iter(partial(text.readline, MAX_LINE_CHARACTERS), ""), 1):
            if "\0" in line:
                raise ValueError(
                    f"line {number} is not {encoding} text, or has a NUL byte; name the encoding "
                    'with --encoding, or save the file as UTF-8 (in Excel, "CSV UTF-8")'
                )
            if len(line) == MAX_LINE_CHARACTERS:
                raise ValueError(f"line {number} must be under {MAX_LINE_CHARACTERS} characters")
            yield line.removeprefix("\ufeff") if number == 1 else line


def _read_json_lines(lines: Iterator[str]) -> Iterator[Row]:
    filled = ((number, line) for number, line in enumerate(lines, 1) if not line.isspace())
    for index, (number, line) in enumerate(filled):
        if index == 0 and line.lstrip().startswith("["):
            raise ValueError("it holds a JSON array; write one object on each line")
        yield _json_row(number, line)


def _json_row(number: int, line: str) -> Row:
    try:
        record = json.loads(line, object_pairs_hook=_without_repeats)
        if not isinstance(record, dict):
            raise ValueError(f"expected a JSON object; got {shown(record)}")
        return Row(
            number, _without_repeats((column_name(key), value) for key, value in record.items())
        )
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


def _read_delimited(
    lines: Callable[[], Iterator[str]], delimiters: str, columns: Collection[str]
) -> Iterator[Row]:
    """Uses the first delimiter under which the header has the columns."""
    csv.field_size_limit(max(MAX_LINE_CHARACTERS, csv.field_size_limit()))
    failures = []
    for delimiter in delimiters:
        records = _split(lines(), delimiter)
        try:
            header = _find_header(records, columns)
        except ValueError as failure:
            failures.append(failure)
            continue
        if len(header) > 1 and all(str(name).startswith(" ") for name in header[1:]):
            # The header shows that in this file a space belongs to each delimiter.
            records = _split(lines(), delimiter, spaced=True)
            header = _find_header(records, columns)
        return _rows(header, records, columns, delimiter)
    raise failures[0]


def _split(lines: Iterator[str], delimiter: str, *, spaced: bool = False) -> Iterator[_Record]:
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
            cells = page.to_python(skip_empty_area=False, preserve_errors=True)
            grid = cast(list[list[object]], cells)
            mark_unsaved(data, sheet.name, grid)
            records = enumerate(grid, 1)
            try:
                tables[sheet.name] = list(_rows(_find_header(records, columns), records, columns))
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
        if set(map(column_name, cells)) >= set(columns):
            return cells
        filled = [cell for cell in cells if not _is_blank(cell)]
        first = first or filled
        if len(filled) > 1 and not column_name(filled[0]).startswith("#"):
            raise _no_header(columns, filled)
    raise _no_header(columns, first)


def _rows(
    header: Sequence[object],
    records: Iterable[_Record],
    columns: Collection[str],
    delimiter: str = "",
) -> Iterator[Row]:
    names = [column_name(cell) for cell in header]
    for column in columns:
        if names.count(column) > 1:
            raise ValueError(f"the header has the column {column} twice")
    needed = [names.index(column) for column in columns]
    repeated = {name: REPEATED for name in names if names.count(name) > 1}
    for line, cells in records:
        # In a file of one column, "" is an empty cell and not a blank line.
        if all(map(_is_blank, cells)) and not (delimiter and cells == [""]):
            continue
        if len(cells) != len(names):
            fault = f"the header has {len(names)} cell(s) and this row has {len(cells)}"
            cause = shown(delimiter) if len(cells) > len(names) else "a line break"
            yield Row(line, fault=f"{fault}; if a cell holds {cause}, {_QUOTING}")
        elif delimiter == "\t" and any(_holds_rows(str(cell), len(names)) for cell in cells):
            yield Row(line, fault=f"an opening quote takes in the rows below it; {_QUOTING}")
        elif all(column_name(cell) == name for cell, name in zip(cells, names, strict=True)):
            yield Row(line, fault="this row repeats the header")
        elif column_name(cells[0]) in _TOTALS and all(_is_blank(cells[at]) for at in needed):
            yield Row(line, fault="this row is a total; remove it")
        else:
            yield Row(line, dict(zip(names, cells, strict=True)) | repeated, None, delimiter)


def _holds_rows(cell: str, width: int) -> bool:
    """Most programs write TSV unquoted, where two stray quotes would make many rows one cell."""
    return width > 1 and any(line.count("\t") == width - 1 for line in cell.split("\n")[1:])


def _is_blank(cell: object) -> bool:
    return isinstance(cell, str) and not cell.strip(" \t")


def column_name(cell: object) -> str:
    return str(cell).strip().strip('\ufeff"').lower().replace(" ", "_").replace("-", "_")


def _no_header(columns: Collection[str], found: Iterable[object]) -> _NoHeader:
    names = list(found)
    seen = f"found {shown(names)}" if names else "it is empty"
    advice = "; --column maps other names" if names else ""
    present = set(map(column_name, names))
    absent = [column for column in columns if column not in present] or columns
    wanted = "a column" if len(absent) == 1 else "columns"
    return _NoHeader(f"needs {wanted} named {', '.join(absent)}, but {seen}{advice}")
