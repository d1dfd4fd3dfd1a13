"""Rows from cells that stand under a header, as in a CSV file or a sheet."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from steerline.rows import REPEATED, Row, column_name
from steerline.tables.headers import PATIENCE_ROWS, Needs, check_width
from steerline.tables.sources import MAX_BLANK_ROWS, too_many_blanks
from steerline.wording import shown

Line = tuple[int, Sequence[object]]
"""Where a row starts, and its cells."""

QUOTING = 'put such text in double quotes, and write a quote inside it as ""'

_TOTALS = ("total", "totals", "grand_total", "sum", "合计", "总计")
_LETTER = re.compile(r"[^\W\d]")


def find_header(lines: Iterator[Line], needs: Needs) -> Sequence[object]:
    """Consumes the lines up to the header. Only titles and comments may stand above it."""
    first: list[object] = []
    for _, cells in islice(lines, PATIENCE_ROWS):
        check_width(len(cells))
        if needs.met_by(set(map(column_name, cells))):
            return cells
        filled = [cell for cell in cells if not _is_blank(cell)]
        first = first or filled
        if len(filled) > 1 and not column_name(filled[0]).startswith("#"):
            raise needs.unmet(filled)
    raise needs.unmet(first)


def read_grid(
    header: Sequence[object], lines: Iterable[Line], needs: Needs, delimiter: str = ""
) -> Iterator[Row]:
    names = [column_name(cell) for cell in header]
    repeated = {name: REPEATED for name, count in Counter(names).items() if count > 1}
    for name in repeated.keys() & needs.columns:
        raise ValueError(f"the header has the column {name} twice")
    # A row that starts with anything else needs no closer look.
    doubtful, blanks = {"", names[0], *_TOTALS}, 0
    for line, cells in lines:
        if len(cells) != len(names) or column_name(cells[0]) in doubtful:
            # In a file of one column, "" is an empty cell and not a blank line.
            if all(map(_is_blank, cells)) and not (delimiter and cells == [""]):
                if (blanks := blanks + 1) > MAX_BLANK_ROWS:
                    raise too_many_blanks(line)
                continue
            if fault := _fault(names, cells, delimiter):
                yield Row(line, fault=fault)
                continue
        named = dict(zip(names, cells, strict=False))
        yield Row(line, named | repeated if repeated else named, None, delimiter)


def _fault(names: Sequence[str], cells: Sequence[object], delimiter: str) -> str | None:
    if len(cells) != len(names):
        fault = f"the header has {len(names)} cell(s) and this row has {len(cells)}"
        cause = shown(delimiter) if len(cells) > len(names) else "a line break"
        return f"{fault}; if a cell holds {cause}, {QUOTING}"
    if all(column_name(cell) == name for cell, name in zip(cells, names, strict=True)):
        return "this row repeats the header"
    if column_name(cells[0]) in _TOTALS and _are_sums(cells[1:]):
        return "this row is a total; remove it"
    return None


def _are_sums(cells: Sequence[object]) -> bool:
    """Numbers, and nothing under the columns that have no sum."""
    filled = [cell for cell in cells if not _is_blank(cell)]
    has_words = any(isinstance(cell, str) and _LETTER.search(cell) for cell in filled)
    return 0 < len(filled) < len(cells) and not has_words


def _is_blank(cell: object) -> bool:
    return isinstance(cell, str) and not cell.strip(" \t")
