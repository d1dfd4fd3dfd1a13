"""The gateway's methods."""

from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Self

from grpc import StatusCode

from steerline import SteerlineError
from steerline.catalogue import Catalogue
from steerline.naming import full_name
from steerline.v1.controllers_pb2 import Controller
from steerline.v1.generation_pb2 import ListMethodsRequest, ListMethodsResponse, MethodInfo
from steerline_dashboard import session
from steerline_dashboard.ui.tables import MOST_CHOICES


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

    @cached_property
    def controllers(self) -> dict[str, Controller] | None:
        """By each name that they go by. None if the gateway does not list them for this visitor."""
        try:
            found = list(islice(session.client().controllers.list(), MOST_CHOICES))
        except SteerlineError as error:
            if error.code in (StatusCode.PERMISSION_DENIED, StatusCode.UNIMPLEMENTED):
                return None
            raise
        named: dict[str, Controller] = {}
        for controller in found:
            named.setdefault(controller.name, controller)
            named[full_name(controller)] = controller
        return named
