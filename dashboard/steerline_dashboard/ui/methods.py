"""The gateway's methods."""

from dataclasses import dataclass
from typing import Self

from steerline.catalogue import Catalogue
from steerline.v1.generation_pb2 import ListMethodsRequest, ListMethodsResponse, MethodInfo
from steerline_dashboard import session


@dataclass(frozen=True)
class Methods:
    by_name: dict[str, MethodInfo]
    catalogue: Catalogue

    @classmethod
    def fetch(cls) -> Self:
        reply = session.client().call("ListMethods", ListMethodsRequest(), ListMethodsResponse)
        return cls(
            {each.traits.name: each for each in reply.methods}, Catalogue(reply.plugin_files)
        )
