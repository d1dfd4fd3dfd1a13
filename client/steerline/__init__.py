"""The Steerline client."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from steerline.client import AsyncClient, Client
    from steerline.credentials import Credentials
    from steerline.errors import SteerlineError
    from steerline.tables import Table

__all__ = ["AsyncClient", "Client", "Credentials", "SteerlineError", "Table"]


def __getattr__(name: str) -> object:
    # Loaded on first use, so that `steerline --help` does not wait for gRPC.
    if name in __all__:
        return getattr(
            import_module("steerline.tables" if name == "Table" else "steerline.client"), name
        )
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
