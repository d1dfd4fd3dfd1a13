"""A program that writes each visible sheet of a workbook to a file, as lines of JSON.

A workbook of a few kilobytes can ask for gigabytes, and calamine ends its process when memory runs
out. So it runs apart, under a cap. It imports nothing of Steerline's, so that it starts quickly.

    unpacking.py WORKBOOK FOLDER MAX_BYTES
"""

import json
import re
import sys
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path, PurePosixPath
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile, is_zipfile

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

_MAX_CELLS = 20_000_000
_MAX_UNZIPPED_MEBIBYTES = 512
_BLOCK_ROWS = 256
# pandas and openpyxl write a formula with no result for every text that starts with "=", and
# calamine reads it as an empty cell. A result that is an empty text has t="str", and is no match.
_UNSAVED = re.compile(rb'<c r="([A-Z]+)(\d+)"(?: s="\d+")?><f>[^<]*</f>(?:<v ?/>|<v></v>)?</c>')
_LINK = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}id"

# By row, the columns of the formulas that have no result. Both count from 0.
_Unsaved = dict[int, list[int]]


def main(workbook: str, folder: str, max_bytes: str) -> None:
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(ValueError):  # A lower cap is in force already.
            resource.setrlimit(resource.RLIMIT_AS, (int(max_bytes), int(max_bytes)))
    try:
        print(json.dumps({"sheets": _unpack(Path(workbook), Path(folder))}))
    except (CalamineError, BadZipFile, zlib.error, OSError, ValueError) as error:
        print(json.dumps({"fault": f"it cannot be read as a workbook: {error}"}))


def _unpack(workbook: Path, folder: Path) -> list[str]:
    if is_zipfile(workbook):
        with ZipFile(workbook) as archive:
            if sum(part.file_size for part in archive.infolist()) > _MAX_UNZIPPED_MEBIBYTES << 20:
                raise ValueError(f"it may unzip to {_MAX_UNZIPPED_MEBIBYTES} MiB; save it as CSV")
    names: list[str] = []
    with workbook.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
        for each in book.sheets_metadata:
            if (each.typ, each.visible) != (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible):
                continue
            unsaved, has_merges = _survey(workbook, each.name)
            sheet = book.get_sheet_by_name(each.name, load_merged_cells=has_merges)
            if sheet.start or unsaved:
                _write(_rows(sheet, unsaved, has_merges), folder / str(len(names)))
                names.append(each.name)
    return names


def _survey(workbook: Path, sheet: str) -> tuple[_Unsaved, bool]:
    """An xlsx sheet's formulas that have no result, and whether it has merged cells."""
    try:
        with ZipFile(workbook) as archive:
            sheets, links = (
                ElementTree.fromstring(archive.read(f"xl/{name}")).iter()
                for name in ("workbook.xml", "_rels/workbook.xml.rels")
            )
            link = {each.get("name"): each.get(_LINK) for each in sheets if each.get(_LINK)}[sheet]
            target = {each.get("Id"): each.get("Target", "") for each in links}[link]
            xml = archive.read(str(PurePosixPath("/xl", target)).lstrip("/"))
    except (KeyError, BadZipFile, ElementTree.ParseError):
        # calamine knows the merged cells of xls, which is no zip, and not those of ods.
        return {}, not is_zipfile(workbook)
    unsaved: _Unsaved = defaultdict(list)
    for letters, digits in _UNSAVED.findall(xml) if b"<f>" in xml else ():
        column = sum((code - ord("@")) * 26**place for place, code in enumerate(letters[::-1]))
        unsaved[int(digits) - 1].append(column - 1)
    return unsaved, b"mergeCell" in xml


def _rows(
    sheet: CalamineSheet, unsaved: _Unsaved, has_merges: bool
) -> Iterator[tuple[int, list[object]]]:
    """Each row that is not empty, with its number. A merged cell belongs to each of its rows."""
    (_, left), (bottom, right) = sheet.start or (0, 0), sheet.end or (0, 0)
    height, width = max([bottom, *unsaved]) + 1, right - left + 1
    if height * width > _MAX_CELLS:
        raise ValueError(
            f"a sheet may span {_MAX_CELLS:,} cells; delete any far outside the table, or save it "
            "as CSV"
        )
    merges = defaultdict(list)
    for (top, column), (last, _) in sheet.merged_cell_ranges if has_merges else ():
        if last > top and left <= column <= right:
            merges[top].append((column - left, last))
    # By column, the last row of a merged cell that began above, and its value.
    spanning: dict[int, tuple[int, object]] = {}
    rows, empty = sheet.iter_rows(preserve_errors=True) if sheet.start else iter(()), [""] * width
    for number in range(height):
        cells: list[object] = list(next(rows, empty))
        if unsaved or merges:
            for column in unsaved.get(number, ()):
                if left <= column <= right:
                    cells[column - left] = _shown("a formula with no saved result")
            if cells != empty:
                spanning = {at: cell for at, cell in spanning.items() if cell[0] >= number}
                for at, (_, value) in spanning.items():
                    cells[at] = value
            spanning |= {at: (last, cells[at]) for at, last in merges.get(number, ())}
        if cells != empty:
            yield number + 1, cells


def _write(rows: Iterator[tuple[int, list[object]]], file: Path) -> None:
    with file.open("w", encoding="utf-8") as blocks:
        while block := list(islice(rows, _BLOCK_ROWS)):
            print(json.dumps(block, ensure_ascii=False, default=_shown), file=blocks)


def _shown(cell: object) -> dict[str, str]:
    return {"shown": cell.value if isinstance(cell, CellError) else str(cell)}


if __name__ == "__main__":
    main(*sys.argv[1:])
