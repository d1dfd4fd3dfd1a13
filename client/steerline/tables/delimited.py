"""CSV, TSV and plain text."""

import csv
from collections.abc import Iterator
from itertools import chain

from steerline.exports import unguarded
from steerline.rows import Row, column_name
from steerline.tables.grids import QUOTING, Line, find_header, read_grid
from steerline.tables.headers import Needs
from steerline.tables.objects import read_json
from steerline.tables.sources import MAX_ROW_CHARACTERS, Source


def read_csv(source: Source, needs: Needs) -> Iterator[Row]:
    return _read_delimited(source, needs, ",;\t|")


def read_tsv(source: Source, needs: Needs) -> Iterator[Row]:
    return _read_delimited(source, needs, "\t,;|")


def read_text(source: Source, needs: Needs) -> Iterator[Row]:
    """One text a line, unless the file starts as a table does or one text cannot make a row."""
    first = source.first_line()
    if first.startswith('{"'):
        return read_json(source, needs)
    columns = (*needs.columns, *needs.one_of[:1])
    names = chain.from_iterable(map(first.split, "\t,;|"))
    if (
        len(columns) != 1
        or needs.mapped
        or "\t" in first
        or needs.met_by({*map(column_name, names)})
    ):
        return read_tsv(source, needs)
    return _read_lines(source, columns[0])


def _read_lines(source: Source, column: str) -> Iterator[Row]:
    for number, line in source.filled_lines():
        if "\t" in line.strip():
            yield Row(number, fault="it has a tab, so if the file is a table, name it .tsv")
        else:
            yield Row(number, {column: line.rstrip("\r\n")})


def _read_delimited(source: Source, needs: Needs, delimiters: str) -> Iterator[Row]:
    """Uses the first delimiter under which the header has the columns."""
    csv.field_size_limit(max(MAX_ROW_CHARACTERS, csv.field_size_limit()))
    failures = []
    for delimiter in delimiters:
        lines = _split(source, delimiter)
        try:
            header = find_header(lines, needs)
        except ValueError as failure:
            failures.append(failure)
            continue
        if len(header) > 1 and all(str(name).startswith(" ") for name in header[1:]):
            # The header shows that in this file a space belongs to each delimiter.
            lines = _split(source, delimiter, spaced=True)
            header = find_header(lines, needs)
        rows = read_grid(header, lines, needs, delimiter)
        return _unmerged(rows, len(header)) if delimiter == "\t" and len(header) > 1 else rows
    raise failures[0]


def _split(source: Source, delimiter: str, *, spaced: bool = False) -> Iterator[Line]:
    start, size, has_apostrophe = 1, 0, False

    def watched() -> Iterator[str]:
        nonlocal size, has_apostrophe
        for line in source.lines():
            if (size := size + len(line)) > MAX_ROW_CHARACTERS:
                rule = f"a row may have {MAX_ROW_CHARACTERS:,} characters"
                raise ValueError(f"line {start}: {rule}; is a quote left open?")
            has_apostrophe |= "'" in line
            yield line

    reader = csv.reader(watched(), delimiter=delimiter, skipinitialspace=spaced, strict=True)
    try:
        for cells in reader:
            yield start, list(map(unguarded, cells)) if has_apostrophe else cells
            start, size, has_apostrophe = reader.line_num + 1, 0, False
    except csv.Error:
        message = f"line {start}: a cell opens with a quote and does not end with one; {QUOTING}"
        raise ValueError(message) from None


def _unmerged(rows: Iterator[Row], width: int) -> Iterator[Row]:
    """Most programs write TSV unquoted, where two stray quotes would make many rows one cell."""
    for row in rows:
        for cell in row.cells.values():
            if isinstance(cell, str) and "\n" in cell and _holds_rows(cell, width):
                row = Row(row.line, fault=f"an opening quote takes in the rows below it; {QUOTING}")
        yield row


def _holds_rows(cell: str, width: int) -> bool:
    return any(line.count("\t") == width - 1 for line in cell.split("\n")[1:])
