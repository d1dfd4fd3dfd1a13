"""A file's bytes as lines of text, within limits that bound the time and memory that they take."""

import gzip
import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import BinaryIO, cast

from steerline.wording import shown

MAX_ROW_CHARACTERS = 4_000_000
MAX_BLANK_ROWS = 1 << 20
"""As many as a spreadsheet saves when a whole column was formatted."""

# Real tables shrink to a third or a twentieth. Up to `_ANY_EXPANSION_BYTES`, any ratio is harmless.
_MAX_EXPANSION, _ANY_EXPANSION_BYTES = 100, 32 << 20


@dataclass(frozen=True)
class Source:
    path: Path
    content: bytes | None
    encoding: str | None

    @property
    def is_gzipped(self) -> bool:
        return self.path.suffix.lower() == ".gz"

    @property
    def plain_name(self) -> Path:
        return Path(self.path.stem if self.is_gzipped else self.path.name)

    def count_lines(self) -> int:
        """Quick. It also finds a gzip that is cut short or too dense, before any row is used."""
        size = self.path.stat().st_size if self.content is None else len(self.content)
        room, count = max(_ANY_EXPANSION_BYTES, _MAX_EXPANSION * size), 1
        with self._open() as file:
            while block := file.read(1 << 20):
                count += block.count(b"\n")
                if (room := room - len(block)) < 0:
                    raise ValueError(f"it may unpack to {_MAX_EXPANSION} times its size; unpack it")
        return count

    def lines(self, longest: int = MAX_ROW_CHARACTERS) -> Iterator[str]:
        """Unlike splitlines, this leaves U+2028 and its kin inside their cells."""
        number = 0
        try:
            with (
                self._open() as file,
                io.TextIOWrapper(file, self.encoding or "utf-8-sig", newline="") as text,
            ):
                for number, line in enumerate(iter(partial(text.readline, longest + 1), ""), 1):
                    if len(line) > longest:
                        raise ValueError(f"line {number}: a line may have {longest:,} characters")
                    yield line
        except LookupError:
            raise ValueError(f"no text encoding is named {shown(self.encoding)}") from None
        except UnicodeDecodeError as error:
            # The decoder was given a block of bytes, which starts in the next line.
            number += error.object.count(b"\n", 0, error.start) + 1
            raise ValueError(
                f"line {number} is not {self.encoding or 'UTF-8'} text; name the encoding with "
                '--encoding, or save the file as UTF-8 (in Excel, "CSV UTF-8")'
            ) from None

    def filled_lines(self, longest: int = MAX_ROW_CHARACTERS) -> Iterator[tuple[int, str]]:
        """Those that are not blank, with their numbers."""
        blanks = 0
        for number, line in enumerate(self.lines(longest), 1):
            if not line.isspace():
                yield number, line
            elif (blanks := blanks + 1) > MAX_BLANK_ROWS:
                raise too_many_blanks(number)

    def first_line(self, longest: int = MAX_ROW_CHARACTERS) -> str:
        return next(self.filled_lines(longest), (0, ""))[1].lstrip("\ufeff ")

    @contextmanager
    def _open(self) -> Iterator[BinaryIO]:
        with self.path.open("rb") if self.content is None else io.BytesIO(self.content) as file:
            yield cast(BinaryIO, gzip.GzipFile(fileobj=file)) if self.is_gzipped else file


def too_many_blanks(line: int) -> ValueError:
    return ValueError(f"line {line}: a table may have {MAX_BLANK_ROWS:,} blank rows")
