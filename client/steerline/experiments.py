"""`client.experiments`."""

from typing import TYPE_CHECKING

from steerline.blocking import NeverSuspending
from steerline.service import ServiceClient

if TYPE_CHECKING:
    from steerline.client import Client


class AsyncExperiments(ServiceClient):
    pass


class Experiments:
    def __init__(self, client: "Client") -> None:
        self.coroutines = AsyncExperiments(NeverSuspending(client))
