"""One row of a table, whose cells are read as text, lists, numbers or times only when asked."""

import ast
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NoReturn

from steerline.errors import invalid
from steerline.wording import shown

REPEATED = object()
"""Stands for the cells of a name that the header has twice."""

_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
# The whole part, the mark between its thousands, and a fraction after another mark.
_GROUPED = re.compile(r"([+-]?[1-9]\d{0,2}([., \xa0\u202f])\d{3}(?:\2\d{3})*)(?:(?!\2)[.,](\d+))?")
_YEAR_FIRST = re.compile(r"^(\d{4})[-/.年](\d\d?)[-/.月](\d\d?)日?(?=$|[ T])", re.ASCII)
_SHORT_HOUR = re.compile(r"(?<=\d )(?=\d:)", re.ASCII)
# Seconds or milliseconds since 1970. From 2001 to 2286, their numbers of digits tell them apart.
_UNIX_TIME = re.compile(r"(\d{10})(\d{3})?(\.\d+)?", re.ASCII)
_TIME_RULE = (
    "have the year first, as 2025-01-31 or 2025-01-31T09:30:00Z, or be Unix time; "
    "name another form with --date-format, as %d/%m/%Y"
)
_FLAGS = {
    **dict.fromkeys(("1", "true", "t", "yes", "y", "是"), True),
    **dict.fromkeys(("0", "false", "f", "no", "n", "否", ""), False),
}
_LIST = re.compile(r"""\s*+\[\s*+(["'].*)?\]\s*+""", re.DOTALL)
# Python's parser takes a kilobyte for each item of a list.
_MAX_PYTHON_LIST_CHARACTERS = 1 << 18

# What a spreadsheet saves in place of a name that it failed to look up, or of a long number.
_SPREADSHEET_ERRORS = frozenset(("#N/A", "#NAME?", "#REF!", "#VALUE!", "#DIV/0!", "#NUM!"))
_ROUNDED = re.compile(r"\d([.,]\d+)?[eE]\+\d\d")
_EXACT_BELOW = 1e15


def column_name(cell: object) -> str:
    return str(cell).strip().strip('\ufeff"').lower().replace(" ", "_").replace("-", "_")


@dataclass(slots=True)
class Row:
    line: int
    """Where the row starts in its file, counted from 1."""
    cells: Mapping[str, object] = field(default_factory=dict)
    """By column name in lower case, with `_` for a space or a hyphen."""
    fault: str | None = None
    """Why the row could not be read."""
    delimiter: str = ""
    """Of a CSV or TSV file."""

    def text(self, column: str) -> str:
        """The exact text of a cell, or an error that says why there is none."""
        return self.optional_text(column) or self.absent(column)

    def absent(self, column: str) -> NoReturn:
        raise invalid(f"{column} is {'empty' if column in self.cells else 'missing'}")

    def optional_text(self, column: str) -> str | None:
        value = self._cell(column)
        return None if value is None else _text(column, value)

    def key(self, column: str) -> str | None:
        """A cell that names something. A stray space makes no other name of it."""
        value = self._cell(column)
        if isinstance(value, str):
            if (name := value.strip()) in _SPREADSHEET_ERRORS and self.delimiter:
                raise invalid(f"{column} is the spreadsheet's error {name}; mend its formula")
            if "\0" in name:
                # It cannot be seen, and would make one rater or user count as two.
                raise invalid(f"{column} must not contain NUL; got {shown(name)}")
            return name or None
        if isinstance(value, int):
            return str(value).lower()
        if isinstance(value, float) and value.is_integer():
            return str(int(value)) if abs(value) < _EXACT_BELOW else _lost_digits(column, value)
        return self.optional_text(column)

    def id(self, column: str) -> str | None:
        """A key that must match those of other files, whatever program saved each."""
        if not (key := self.key(column)) or not self.delimiter:
            return key
        if "+" in key and _ROUNDED.fullmatch(key):
            _lost_digits(column, key)
        # pandas writes whole numbers so, once one cell of their column is empty.
        return key[:-2] if key.endswith(".0") and key[:-2].isdecimal() else key

    def texts(self, column: str) -> list[str]:
        """A list of texts; in a cell, one text, or a list as JSON or Python writes it."""
        value = self._cell(column)
        if isinstance(value, str) and _LIST.fullmatch(value):
            value = _parse_list(column, value)
        items = value if isinstance(value, list) else [value]
        texts = (_text(column, item) for item in items if item is not None)
        return [text for text in texts if text.strip()]

    def number(self, column: str, *, counts: bool = False) -> float | None:
        """An empty cell has none. One that `counts` things is likely to have thousands."""
        value = number = self._cell(column)
        if isinstance(value, str):
            if value.isdecimal():
                number = float(value)
            elif not (spelled := value.strip()):
                return None
            else:
                number = _parse_number(column, spelled, self.delimiter, counts)
        elif value is None:
            return None
        if isinstance(number, bool) or not isinstance(number, int | float):
            raise invalid(f"{column} must be a number; got {shown(value)}")
        if not abs(number) < 2**53:
            raise invalid(f"{column} must be a finite number below 2⁵³; got {shown(value)}")
        return number

    def whole(self, column: str) -> int | None:
        value = self._cell(column)
        if isinstance(value, str) and (mark := _MAYBE_THOUSANDS.fullmatch(value.strip())):
            if mark[1] == self.delimiter:
                return int(mark[0].replace(",", ""))
            _unclear_thousands(column, mark[0], mark[0].replace(mark[1], ""))
        if (number := self.number(column)) is not None and number % 1:
            raise invalid(f"{column} must be a whole number; got {shown(value)}")
        return None if number is None else int(number)

    def flag(self, column: str) -> bool:
        """An empty cell is false."""
        value = self._cell(column)
        spelled = "" if value is None else str(value).strip().lower().removesuffix(".0")
        if spelled not in _FLAGS:
            raise invalid(f"{column} must be true or false, or 1 or 0; got {shown(value)}")
        return _FLAGS[spelled]

    def time(self, column: str, form: str | None = None) -> datetime | None:
        """A date or a time, in UTC, which is assumed if it names no zone. `form` is strptime's."""
        value = self._cell(column)
        if value is None or not (spelled := str(value).strip()):
            return None
        try:
            # A workbook's dates are already dates, whatever form it shows them in.
            is_text = isinstance(value, str)
            time = datetime.strptime(spelled, form) if form and is_text else _parse_time(spelled)
            return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
        except (ValueError, OverflowError, re.error):
            rule = f"fit {shown(form)}" if form else _TIME_RULE
            raise invalid(f"{column} must {rule}; got {shown(value)}") from None

    def _cell(self, column: str) -> object:
        if self.fault:
            raise invalid(self.fault)
        if (value := self.cells.get(column)) is REPEATED:
            raise invalid(f"the header has the column {column} twice")
        return value


def _text(column: str, value: object) -> str:
    if not isinstance(value, str):
        # 007 and 7, or 50% and 0.5, are one number and different texts.
        raise invalid(
            f"{column} must be text (quoted in JSON, formatted as text in a spreadsheet); "
            f"got {shown(value)}"
        )
    return value


def _lost_digits(column: str, value: object) -> NoReturn:
    raise invalid(
        f"{column} is a long number whose last digits a spreadsheet has lost; take it from its "
        f"source again, formatted as text; got {shown(value)}"
    )


def _parse_number(column: str, text: str, delimiter: str, counts: bool) -> float | None:
    if mark := _MAYBE_THOUSANDS.fullmatch(text):
        decimal_mark = "," if delimiter == ";" else "."
        if mark[1] != decimal_mark or (counts and delimiter != ","):
            _unclear_thousands(column, text, f"{text.replace(mark[1], '')} or {text}0")
    if _NUMBER.fullmatch(text):
        return float(text.replace(",", "."))
    if grouped := _GROUPED.fullmatch(text):
        return float(f"{grouped[1].replace(grouped[2], '')}.{grouped[3] or 0}")
    return None


def _unclear_thousands(column: str, text: str, forms: str) -> NoReturn:
    raise invalid(f"{column} could be a fraction or thousands: write {forms}; got {shown(text)}")


def _parse_time(text: str) -> datetime:
    if unix := _UNIX_TIME.fullmatch(text):
        return datetime.fromtimestamp(float(text) / (1000 if unix[2] else 1), UTC)
    text = _YEAR_FIRST.sub(lambda day: f"{day[1]}-{day[2]:0>2}-{day[3]:0>2}", text)
    return datetime.fromisoformat(_SHORT_HOUR.sub("0", text).removesuffix(" UTC"))


def _parse_list(column: str, cell: str) -> object:
    with suppress(ValueError, RecursionError):
        return json.loads(cell)
    # NumPy prints no commas between a list's texts, and Python would join them into one.
    if len(cell) <= _MAX_PYTHON_LIST_CHARACTERS and not re.search(r"""(?<!\\)['"]\s+['"]""", cell):
        with suppress(SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
            return ast.literal_eval(cell.strip())
    raise invalid(f'{column} opens a list, which must be written ["a", "b"]; got {shown(cell)}')
