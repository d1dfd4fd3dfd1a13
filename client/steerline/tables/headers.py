"""What a command needs of a table's column names."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from steerline.rows import column_name
from steerline.wording import shown

MAX_COLUMNS = 16_384
"""As in Excel."""
PATIENCE_ROWS = 1000
"""After this many rows without the columns, a table is taken to lack them."""


class NoHeader(ValueError):
    pass


class Needs(NamedTuple):
    columns: tuple[str, ...]
    one_of: tuple[str, ...] = ()
    mapped: bool = False
    """Whether the user named columns of the file."""

    def met_by(self, names: Collection[str]) -> bool:
        has_one = not self.one_of or any(name in names for name in self.one_of)
        return has_one and all(name in names for name in self.columns)

    def unmet(self, found: Sequence[object]) -> NoHeader:
        present = set(map(column_name, found))
        absent = [name for name in (*self.columns, *self.one_of[:1]) if name not in present]
        wanted = f"{'a column' if len(absent) == 1 else 'columns'} named {', '.join(absent)}"
        if not found:
            return NoHeader(f"needs {wanted}, but it is empty")
        # All in one text, since a list would be cut after a few names.
        names = ", ".join(map(shown, found[:20])) + ", …" * (len(found) > 20)
        return NoHeader(f"needs {wanted}, but found [{names}]; --column maps other names")


def check_width(count: int) -> None:
    if count > MAX_COLUMNS:
        raise ValueError(f"a row may have {MAX_COLUMNS:,} columns; got {count:,}")
