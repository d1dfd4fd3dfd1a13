"""What a kind of job is: steps, each a function from a chunk to a result."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

from sqlalchemy import Connection

from steerline.v1.jobs_pb2 import Job

Chunk = TypeVar("Chunk")
Outcome = TypeVar("Outcome")


class Progress(NamedTuple):
    done: int
    failed: int = 0
    """Of those that are done."""


class Step(Protocol[Chunk, Outcome]):
    name: str

    @property
    def in_flight(self) -> int:
        """The most chunks to work on at once. It follows a cluster's size."""

    def chunks(self) -> AsyncGenerator[Chunk, None]:
        """The work that has no stored result, so that a restart goes on where the job stopped."""

    async def work(self, chunk: Chunk) -> Outcome:
        """May run twice for a chunk. A bad item belongs in the outcome; an error fails the job."""

    def save(self, db: Connection, chunk: Chunk, outcome: Outcome) -> Progress:
        """Runs once for a chunk, in the transaction that counts its progress."""


class OneWrite:
    """A step that is one transaction. A job that resumes runs it again."""

    in_flight = 1

    def __init__(self, name: str, write: Callable[[Connection], Progress]) -> None:
        self.name = name
        self._write = write

    async def chunks(self) -> AsyncGenerator[None, None]:
        yield None

    async def work(self, chunk: None) -> None:
        """It only saves."""

    def save(self, db: Connection, chunk: None, outcome: None) -> Progress:
        return self._write(db)


Kind = Callable[[Job], Awaitable[Sequence[Step[Any, Any]]]]
"""Gives a job's steps, or raises a `SteerlineError` that says why this process cannot run them."""
