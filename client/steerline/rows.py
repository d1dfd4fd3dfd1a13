"""One row of a table, whose cells are read as text, lists, numbers or times only when asked."""

import ast
import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime

from steerline.errors import invalid
from steerline.wording import shown

REPEATED = object()
"""Stands for the cells of a name that the header has twice."""

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?", re.ASCII)
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}", re.ASCII)
_YEAR_FIRST = re.compile(r"^(\d{4})[-/.年](\d\d?)[-/.月](\d\d?)日?(?=$|[ T])", re.ASCII)
# Seconds or milliseconds since 1970. From 2001 to 2286, their numbers of digits tell them apart.
_UNIX_TIME = re.compile(r"(\d{10})(\d{3})?(\.\d+)?", re.ASCII)
_TIME_RULE = (
    "have the year first, as 2025-01-31 or 2025-01-31T09:30:00Z, or be Unix time; "
    "name another form with --date-format, as %d/%m/%Y"
)
_FLAGS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False, "": False}
_LIST = re.compile(r"""\s*\[\s*(["'].*)?\]\s*""", re.DOTALL)


@dataclass(frozen=True, slots=True)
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
        if not (text := self.optional_text(column)):
            raise invalid(f"{column} is {'empty' if column in self.cells else 'missing'}")
        return text

    def optional_text(self, column: str) -> str | None:
        value = self._cell(column)
        return None if value is None else _text(column, value)

    def key(self, column: str) -> str | None:
        """A cell that names something, where a whole number stands for its digits."""
        value = self._cell(column)
        if type(value) is int or (isinstance(value, float) and value.is_integer()):
            return str(int(value))
        return self.optional_text(column) or None

    def texts(self, column: str) -> list[str]:
        """A list of texts; in a cell, one text, or a list as JSON or Python writes it."""
        value = self._cell(column)
        if isinstance(value, str) and _LIST.fullmatch(value):
            value = _parse_list(column, value)
        items = value if isinstance(value, list) else [value]
        texts = (_text(column, item) for item in items if item is not None)
        return [text for text in texts if text.strip()]

    def number(self, column: str, *, whole: bool = False) -> float | None:
        """A number, with a decimal point or comma. An empty cell has none."""
        value = self._cell(column)
        if value is None or (isinstance(value, str) and not value.strip()):
            return None
        number = value
        if isinstance(value, str) and _NUMBER.fullmatch(spelled := value.strip()):
            decimal_mark = "," if self.delimiter == ";" else "."
            if (mark := _MAYBE_THOUSANDS.fullmatch(spelled)) and (whole or mark[1] != decimal_mark):
                forms = spelled.replace(mark[1], "") + ("" if whole else f" or {spelled}0")
                raise invalid(
                    f"{column} could be a fraction or thousands: write {forms}; got {shown(value)}"
                )
            number = float(spelled.replace(",", "."))
        if isinstance(number, bool) or not isinstance(number, int | float):
            raise invalid(f"{column} must be a number; got {shown(value)}")
        if not -math.inf < number < math.inf or abs(number) >= 2**53 or (whole and number % 1):
            kind = "whole" if whole else "finite"
            raise invalid(f"{column} must be a {kind} number below 2⁵³; got {shown(value)}")
        return number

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


def _parse_time(text: str) -> datetime:
    if unix := _UNIX_TIME.fullmatch(text):
        return datetime.fromtimestamp(float(text) / (1000 if unix[2] else 1), UTC)
    text = _YEAR_FIRST.sub(lambda day: f"{day[1]}-{day[2]:0>2}-{day[3]:0>2}", text)
    return datetime.fromisoformat(text.removesuffix(" UTC"))


def _parse_list(column: str, cell: str) -> object:
    try:
        return json.loads(cell)
    except (ValueError, RecursionError):
        pass
    try:
        items = ast.parse(cell.strip(), mode="eval").body
        # NumPy prints no commas between a list's texts, and Python would join them into one.
        if not re.search(r"""(?<!\\)['"]\s+['"]""", cell):
            return ast.literal_eval(items)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        pass
    raise invalid(f'{column} opens a list, which must be written ["a", "b"]; got {shown(cell)}')
