"""The dashboard's way to its gateway. It holds no key: each visitor calls with their own."""

from dataclasses import dataclass, replace
from functools import lru_cache

from grpc import StatusCode

from steerline import Client, Credentials, SteerlineError
from steerline.addresses import socket_path
from steerline.v1.access_pb2 import ApiKey, GetIdentityRequest

_PATIENCE_SECONDS = 5


@dataclass(frozen=True)
class Site:
    address: str
    """The gateway's."""
    is_public: bool
    """Whether other machines can reach the dashboard."""
    label: str = ""
    """Said on every page, such as that this is a demo."""

    @property
    def shared_address(self) -> str | None:
        """None for a gateway on a private socket, which a visitor's own programs cannot call."""
        return None if socket_path(self.address) else self.address


_site: Site


def configure(site: Site) -> None:
    global _site
    _site = site


def site() -> Site:
    return _site


@lru_cache(maxsize=256)
def client_for(key: str) -> Client:
    """An empty key is none."""
    return Client(_site.address, replace(Credentials.from_environment(), api_key=key))


def identify(key: str) -> ApiKey:
    try:
        found = client_for(key).call("GetIdentity", GetIdentityRequest(), ApiKey, _PATIENCE_SECONDS)
    except SteerlineError as error:
        if error.code != StatusCode.DEADLINE_EXCEEDED:
            raise
        message = f"the gateway at {_site.address} was silent for {_PATIENCE_SECONDS} seconds"
        raise SteerlineError(StatusCode.UNAVAILABLE, message) from None
    if _site.is_public and not found.name:
        raise SteerlineError(StatusCode.UNAUTHENTICATED, "this dashboard needs an API key")
    return found
