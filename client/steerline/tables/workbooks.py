"""The one visible sheet of a workbook that has the columns."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from steerline.rows import Row
from steerline.tables.grids import Line, find_header, read_grid
from steerline.tables.headers import Needs, NoHeader
from steerline.tables.sources import Source
from steerline.wording import shown

_UNPACKING = Path(__file__).with_name("unpacking.py")
_MAX_MEBIBYTES = 1024


@dataclass(frozen=True, repr=False)
class _Shown:
    """A date, an error or an unsaved formula, which can be read as neither text nor number."""

    words: str

    def __repr__(self) -> str:
        return self.words


def read_workbook(source: Source, needs: Needs) -> Iterator[Row]:
    if source.encoding:
        raise ValueError("--encoding has no effect on a workbook")
    with tempfile.TemporaryDirectory(prefix="steerline-", ignore_cleanup_errors=True) as folder:
        tables, failures = {}, []
        for number, name in enumerate(_unpack(source, Path(folder))):
            lines = _lines(Path(folder, str(number)))
            try:
                tables[name] = read_grid(find_header(lines, needs), lines, needs)
            except NoHeader as failure:
                failures.append(failure)
        if len(tables) > 1:
            raise ValueError(f"the sheets {shown(list(tables))} each hold such a table; keep one")
        if not tables:
            raise failures[0] if failures else needs.unmet([])
        yield from tables.popitem()[1]


def _unpack(source: Source, folder: Path) -> list[str]:
    """The names of the sheets, each of which is now in the file that has its number."""
    if source.content is not None:
        (path := folder / "workbook").write_bytes(source.content)
    else:
        (path := source.path).stat()
    command = [sys.executable, "-P", *map(str, (_UNPACKING, path, folder, _MAX_MEBIBYTES << 20))]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if done.returncode:
        raise ValueError(
            f"it is damaged, or needs more than the {_MAX_MEBIBYTES} MiB that a workbook may take; "
            "delete any cells far outside the table, or save it as CSV"
        )
    answer = json.loads(done.stdout)
    if "fault" in answer:
        raise ValueError(answer["fault"])
    return list(answer["sheets"])


def _lines(file: Path) -> Iterator[Line]:
    with file.open(encoding="utf-8") as blocks:
        for block in blocks:
            yield from json.loads(block, object_hook=lambda cell: _Shown(cell["shown"]))
