"""Prints text from models, files and servers, none of which may drive the terminal."""

import json
import re
import sys
from collections.abc import Sequence

# Control characters but tab and newline, and the marks that break or reorder a line.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def escaped(text: str) -> str:
    """Spells unsafe characters as JSON does, so that it leaves the meaning of JSON unchanged."""
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def print_text(text: str, end: str = "\n") -> None:
    print(escaped(text), end=end, flush=True)


def print_json(value: object) -> None:
    print_text(json.dumps(value, ensure_ascii=False))


def print_note(text: str) -> None:
    """One line on standard error."""
    print(escaped(" ".join(text.splitlines())), file=sys.stderr, flush=True)


def print_table(rows: Sequence[Sequence[object]]) -> None:
    """Aligns the columns, and never cuts or wraps a cell. A row of one cell stands outside them."""
    from rich.cells import cell_len

    lines = [[escaped(" ".join(str(cell).splitlines())) for cell in row] for row in rows]
    columns = zip(*(line for line in lines if len(line) > 1), strict=True)
    widths = [max(map(cell_len, column)) for column in columns]
    for line in lines:
        padded = (c + " " * (w - cell_len(c)) for c, w in zip(line, widths, strict=False))
        print("  ".join(padded).rstrip())
    sys.stdout.flush()
