"""`client.access`: API keys."""

from collections.abc import AsyncGenerator
from typing import TYPE_CHECKING, Literal, TypedDict, Unpack

from steerline.blocking import NeverSuspending, blocking, iterating
from steerline.requests import build
from steerline.service import ServiceClient
from steerline.v1.access_pb2 import ApiKey, KeyLimits, ListKeysResponse

if TYPE_CHECKING:
    from steerline.client import Client

RoleName = Literal["caller", "analyst", "rater", "admin"]


class Limits(TypedDict, total=False):
    """A limit of 0 is none."""

    calls_per_minute: int | None
    concurrent_calls: int | None


class AsyncAccess(ServiceClient):
    async def create_key(self, owner: str, role: RoleName, **limits: Unpack[Limits]) -> ApiKey:
        """The only reply that has the key's `secret`."""
        fields = {"owner": owner, "role": f"ROLE_{role.upper()}"}
        return await self._ask("CreateKey", ApiKey, **fields, limits=build(KeyLimits, **limits))

    async def limit_key(self, name: str, **limits: Unpack[Limits]) -> ApiKey:
        """Changes the limits that are given, and keeps the others."""
        changes = build(KeyLimits, **limits)
        return await self._ask("UpdateKeyLimits", ApiKey, name=name, limits=changes)

    def list_keys(self) -> AsyncGenerator[ApiKey, None]:
        return self._list("ListKeys", ListKeysResponse)

    async def revoke_key(self, name: str) -> ApiKey:
        """Takes the key's name, or the key itself."""
        return await self._ask("RevokeKey", ApiKey, name=name)

    async def get_identity(self) -> ApiKey:
        return await self._ask("GetIdentity", ApiKey)


class Access:
    """`AsyncAccess`'s methods, for the sync client."""

    def __init__(self, client: "Client") -> None:
        self.coroutines = AsyncAccess(NeverSuspending(client))

    create_key = blocking(AsyncAccess.create_key)
    limit_key = blocking(AsyncAccess.limit_key)
    list_keys = iterating(AsyncAccess.list_keys)
    revoke_key = blocking(AsyncAccess.revoke_key)
    get_identity = blocking(AsyncAccess.get_identity)
