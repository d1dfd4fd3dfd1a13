"""The progress bar, which shows only on a terminal."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.progress import Progress

T = TypeVar("T")


def progress_bar() -> "Progress":
    # A tenth of the start of a command, which most have no need to spend.
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    return Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=Console(stderr=True, soft_wrap=True),
        disable=not sys.stderr.isatty(),
        # Rich moves standard output to its own console, which is right only on a shared terminal.
        redirect_stdout=sys.stdout.isatty(),
        transient=True,
    )


@contextmanager
def counted(items: Iterable[T], label: str) -> Iterator[Iterator[T]]:
    """Gives the items, and counts them on a bar as they are taken."""

    def counting() -> Iterator[T]:
        for item in items:
            yield item
            progress.advance(bar)

    with progress_bar() as progress:
        bar = progress.add_task(label, total=None)
        yield iter(items) if progress.disable else counting()
