"""The interface between a gateway and wherever its engine runs."""

from collections.abc import AsyncGenerator, Callable, Sequence
from typing import Protocol

from steerline.catalogue import Catalogue
from steerline.v1.generation_pb2 import GenerateRequest, ModelInfo, StreamGenerateResponse

CRASHED_TWICE = "a worker died twice while it ran this, so it is not tried again"
"""The message of the one UNAVAILABLE that a job does not wait out."""


class Host(Protocol):
    @property
    def models(self) -> Sequence[ModelInfo]:
        """What is served, with the default first."""

    @property
    def catalogue(self) -> Catalogue: ...

    async def start(self, on_health: Callable[[bool], None]) -> None:
        """Returns once requests can be served, and calls `on_health` whenever that changes."""

    def generate(
        self, request_id: str, request: GenerateRequest, *, stream: bool
    ) -> AsyncGenerator[StreamGenerateResponse, None]:
        """Runs a validated request whose model and seed are set.

        The last update holds the result; without `stream` it is the only one. Closing the
        generator cancels the work. A failure is raised as a `SteerlineError`.
        """

    async def close(self) -> None: ...
