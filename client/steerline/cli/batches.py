"""Answers each row of a table, many at once, and prints the answers in order."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from steerline.cli.progress import progress_bar
from steerline.cli.terminal import print_json
from steerline.errors import SteerlineError, invalid
from steerline.records import Record
from steerline.rows import Row
from steerline.tables import Table

T = TypeVar("T")


async def print_answers(
    table: Table,
    rows: Sequence[Row],
    answer: Callable[[Row], Awaitable[Record]],
    concurrency: int,
) -> None:
    """A row whose record has an `error` fails the command, once all are printed."""
    waiting = enumerate(rows)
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
        bar = progress.add_task("Generating", total=len(rows))
        workers = [asyncio.create_task(work()) for _ in rows[:concurrency]]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()
    if failures:
        first = f"line {failures[0]['line']}: {failures[0]['error']['message']}"
        raise invalid(f"{table.path}: {len(failures)} of {len(rows)} rows failed; {first}")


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
