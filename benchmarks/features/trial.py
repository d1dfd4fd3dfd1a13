"""One feature's input, at one size."""

from typing import NamedTuple

from steerline import Table


class Trial(NamedTuple):
    size: int
    file: str
    """A CSV file of `size` rows, if the feature reads one."""
    stored: str
    """The name of what was stored for it."""
    new: str
    """A name that nothing has yet."""

    @property
    def table(self) -> Table:
        return Table(self.file)
