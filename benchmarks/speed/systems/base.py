"""What the worker needs of a system."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence

import psutil

from benchmarks.speed.tasks import Job, Reply, Run, Task


class System(ABC):
    """Made from a model's name, a number of threads and a device."""

    process = psutil.Process()
    """Its memory counts, with that of its descendants."""

    def setups(self, task: Task) -> Iterator[str]:
        """Takes on each set-up that is worth trying, and names it. The fastest one counts."""
        yield ""

    def warm_up(self, task: Task) -> None:
        self.run(_shortened(task))

    @abstractmethod
    def run(self, task: Task) -> Run: ...

    def close(self) -> None:  # noqa: B027
        """Ends any process that it started."""


def _shortened(task: Task) -> Task:
    """A few tokens for each client. Half of them stop at a time, so each batch size comes up."""
    jobs = [
        Job(job.prompt[:100], 8 + task.clients.bit_length() - index.bit_length(), job.seed)
        for index, job in enumerate(task.jobs[: task.clients])
    ]
    return task._replace(jobs=jobs, beside=task.beside and _shortened(task.beside))


def in_batches(
    generate: Callable[[Sequence[Job]], list[Reply]],
    jobs: Sequence[Job],
    size: int,
    mapper: Callable[..., Iterator[list[Reply]]] = map,
) -> Run:
    batches = [jobs[start : start + size] for start in range(0, len(jobs), size)]
    start = time.perf_counter()
    replies = [reply for batch in mapper(generate, batches) for reply in batch]
    return Run(time.perf_counter() - start, replies)
