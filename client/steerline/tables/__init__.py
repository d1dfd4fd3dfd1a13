"""Reads users' tables: CSV, TSV, JSON or plain text, gzipped or not, and workbooks.

Nothing is trimmed or converted. A fault in the whole file is raised; a fault in one row stays with
that row, so that the caller can go on with the rest.
"""

import zlib
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

from steerline.errors import invalid
from steerline.rows import Row, column_name
from steerline.tables.delimited import read_csv, read_text, read_tsv
from steerline.tables.headers import Needs
from steerline.tables.objects import read_json
from steerline.tables.sources import Source
from steerline.tables.workbooks import read_workbook
from steerline.uploads import MAX_LOG_ROWS
from steerline.wording import unknown

_Reader = Callable[[Source, Needs], Iterator[Row]]

_TEXT_READERS: Mapping[str, _Reader] = {
    ".csv": read_csv,
    ".tsv": read_tsv,
    ".txt": read_text,
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), read_json),
}
_READERS: Mapping[str, _Reader] = {
    **_TEXT_READERS,
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), read_workbook),
}

SUFFIXES = (*_READERS, ".gz")


@dataclass(frozen=True)
class Table:
    """A user's file, and what they said about it."""

    path: Path | str
    encoding: str | None = None
    """UTF-8 unless it is given. It is never guessed."""
    names: Mapping[str, str] = field(default_factory=dict)
    """The file's own name for a column, by ours."""
    content: bytes | None = field(default=None, repr=False)
    """Of a file that is not on this disk, which `path` then only names."""

    @property
    def stem(self) -> str:
        """The file's name, without the suffixes that say how to read it."""
        return self._source.plain_name.stem

    @property
    def mapped(self) -> dict[str, str]:
        """`names`, spelled as a row's cells are."""
        return {column_name(ours): column_name(theirs) for ours, theirs in self.names.items()}

    def check_names(self, columns: Collection[str]) -> None:
        """Refuses a name for any column but these, since it would have no effect."""
        for name in self.mapped.keys() - set(columns):
            raise invalid(f"--column: {unknown('column', name, columns)}")

    def rows(
        self, columns: Collection[str], one_of: Sequence[str] = (), most: int = MAX_LOG_ROWS
    ) -> Iterator[Row]:
        """The rows that are not blank, if the table has all `columns` and any of `one_of`."""
        source, names = self._source, self.mapped
        needs = Needs(
            tuple(
                dict.fromkeys([*(each for each in columns if each not in names), *names.values()])
            ),
            () if names.keys() & one_of else tuple(one_of),
            mapped=bool(names),
        )
        try:
            read = _reader(source)
            if read is not read_workbook and source.count_lines() > most:
                # Found now, and not after the work on all the rows that are allowed.
                deque(_limited(read(source, needs), most), maxlen=0)
            rows = _limited(read(source, needs), most)
            yield from (_renamed(row, names) for row in rows) if names else rows
        except (OSError, EOFError, zlib.error, ValueError) as error:
            raise invalid(f"{self.path}: {getattr(error, 'strerror', None) or error}") from None

    @property
    def _source(self) -> Source:
        return Source(Path(self.path), self.content, self.encoding)


def _reader(source: Source) -> _Reader:
    readers = _TEXT_READERS if source.is_gzipped else _READERS
    if reader := readers.get(source.plain_name.suffix.lower()):
        return reader
    before = " before .gz" * source.is_gzipped
    raise ValueError(f"the name must end in {', '.join(readers)}{before}; save it as one of them")


def _limited(rows: Iterator[Row], most: int) -> Iterator[Row]:
    row = None
    for row in islice(rows, most):
        yield row
    if row is None:
        raise ValueError("it has no rows")
    if next(rows, None):
        raise ValueError(f"it may have {most:,} rows; split it")


def _renamed(row: Row, names: Mapping[str, str]) -> Row:
    others = {name: value for name, value in row.cells.items() if name not in names}
    ours = {name: row.cells[theirs] for name, theirs in names.items() if theirs in row.cells}
    return replace(row, cells=others | ours)
