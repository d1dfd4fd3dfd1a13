"""Writes records as JSON Lines, which is exact, or as CSV that a spreadsheet opens safely."""

import csv
import json
import re
import tempfile
from collections.abc import AsyncIterable
from typing import Protocol

from steerline.records import Record

CSV_ENCODING = "utf-8-sig"
"""Without a byte-order mark, Excel reads CSV in the local code page."""

# A spreadsheet runs such a cell as a formula, unless an apostrophe stands first. One that has
# apostrophes already gets another, so that an import can always take one off.
_FORMULA = re.compile(r"'*+([\t\r]|[\s\x00]*+[=+\-@＝＋－＠])")


class Writable(Protocol):
    def write(self, text: str, /) -> object: ...


async def write_json_lines(records: AsyncIterable[Record], file: Writable) -> int:
    """Returns how many it wrote."""
    count = 0
    async for record in records:
        file.write(json.dumps(record, ensure_ascii=False) + "\n")
        count += 1
    return count


async def write_csv(records: AsyncIterable[Record], file: Writable) -> int:
    """Returns how many it wrote. Lists and objects are written as JSON."""
    columns: dict[str, None] = {}
    count = 0
    # Any record may bring a new column, so they wait on disk until the header is known.
    with tempfile.TemporaryFile("w+", encoding="ascii") as waiting:
        async for record in records:
            columns.update(dict.fromkeys(record))
            waiting.write(json.dumps(record) + "\n")
            count += 1
        waiting.seek(0)
        # Text is always quoted, so that a spreadsheet that splits at semicolons leaves it whole.
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerows([map(_cell, columns)] if count else [])
        writer.writerows(map(_cell, map(json.loads(line).get, columns)) for line in waiting)
    return count


def unguarded(cell: str) -> str:
    """The text that was exported as this cell."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _cell(value: object) -> object:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
