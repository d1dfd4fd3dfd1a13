"""Answers each row of a table, many at once, and prints the answers in order."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from itertools import islice
from typing import TypeVar

from steerline.cli.progress import progress_bar
from steerline.cli.terminal import print_json
from steerline.errors import SteerlineError, invalid
from steerline.records import Record
from steerline.rows import Row
from steerline.tables import Table
from steerline.uploads import MAX_ROWS

T = TypeVar("T")


class Batch:
    """A table that has been read to its end once, so that a bad file costs no request."""

    def __init__(self, table: Table, columns: Sequence[str]) -> None:
        """`columns` are those that are read, of which the first is needed."""
        table.check_names(columns)
        self.table, self._needed = table, columns[:1]
        self.size = sum(1 for _ in table.rows(self._needed, most=MAX_ROWS))

    def __iter__(self) -> Iterator[Row]:
        return islice(self.table.rows(self._needed), self.size)


async def print_answers(
    batch: Batch, answer: Callable[[Row], Awaitable[Record]], concurrency: int
) -> None:
    """A row whose record has an `error` fails the command, once all are printed."""
    waiting = enumerate(batch)
    finished: dict[int, Record] = {}
    failures: list[Record] = []
    printed = 0

    async def work() -> None:
        nonlocal printed
        # A slow row holds back the printing of later ones, but not their requests.
        for index, row in waiting:
            finished[index] = {"line": row.line} | await answer(row)
            progress.advance(bar)
            while record := finished.pop(printed, None):
                print_json(record)
                printed += 1
                if "error" in record:
                    failures.append(record)

    with progress_bar() as progress:
        bar = progress.add_task("Generating", total=batch.size)
        workers = [asyncio.create_task(work()) for _ in range(min(concurrency, batch.size))]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()
    if failures:
        first = f"line {failures[0]['line']}: {failures[0]['error']['message']}"
        raise invalid(f"{batch.table.path}: {len(failures)} of {batch.size} rows failed; {first}")


def error_record(error: SteerlineError) -> Record:
    return {"error": {"code": error.code.name, "message": error.message}}


async def within_limits(call: Callable[[], Awaitable[T]]) -> T:
    """A table goes at the pace that its key allows."""
    while True:
        try:
            return await call()
        except SteerlineError as error:
            if error.retry_seconds is None:
                raise
            await asyncio.sleep(error.retry_seconds)
