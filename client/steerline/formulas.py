"""Finds a workbook's formulas that have no saved result, which calamine reads as empty cells.

pandas and openpyxl write one for every text that starts with "=".
"""

import io
import re
from pathlib import PurePosixPath
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile

# A result that is an empty text has t="str", and so does not match.
_UNSAVED = re.compile(rb'<c r="([A-Z]+)(\d+)"(?: s="\d+")?><f>[^<]*</f>(?:<v ?/>|<v></v>)?</c>')
_LINK = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}id"


class _Unsaved:
    def __repr__(self) -> str:
        return "a formula with no saved result"


def mark_unsaved(workbook: bytes, sheet: str, grid: list[list[object]]) -> None:
    """Puts in each such cell a value that cannot be read as a text or a number."""
    for letters, digits in _UNSAVED.findall(_sheet_xml(workbook, sheet)):
        row = int(digits)
        column = sum((code - ord("@")) * 26**place for place, code in enumerate(letters[::-1]))
        # The grid ends at the last cell that has a value.
        grid += [[""] * len(grid[0] if grid else ()) for _ in range(row - len(grid))]
        if column <= len(grid[row - 1]):
            grid[row - 1][column - 1] = _Unsaved()


def _sheet_xml(workbook: bytes, sheet: str) -> bytes:
    """Empty unless the workbook is laid out as those programs write it."""
    try:
        with ZipFile(io.BytesIO(workbook)) as archive:
            sheets, links = (
                ElementTree.fromstring(archive.read(f"xl/{name}")).iter()
                for name in ("workbook.xml", "_rels/workbook.xml.rels")
            )
            link = {each.get("name"): each.get(_LINK) for each in sheets if each.get(_LINK)}[sheet]
            target = {each.get("Id"): each.get("Target", "") for each in links}[link]
            return archive.read(str(PurePosixPath("/xl", target)).lstrip("/"))
    except (KeyError, BadZipFile, ElementTree.ParseError):
        return b""
