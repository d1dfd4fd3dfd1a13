"""`client.access`: API keys."""

from collections.abc import AsyncGenerator
from typing import TYPE_CHECKING, Literal

from steerline.blocking import NeverSuspending, blocking, iterating
from steerline.service import ServiceClient
from steerline.v1.access_pb2 import ApiKey, ListKeysResponse

if TYPE_CHECKING:
    from steerline.client import Client

RoleName = Literal["caller", "analyst", "rater", "admin"]


class AsyncAccess(ServiceClient):
    async def create_key(self, owner: str, role: RoleName) -> ApiKey:
        """The only reply that has the key's `secret`."""
        return await self._ask("CreateKey", ApiKey, owner=owner, role=f"ROLE_{role.upper()}")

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
    list_keys = iterating(AsyncAccess.list_keys)
    revoke_key = blocking(AsyncAccess.revoke_key)
    get_identity = blocking(AsyncAccess.get_identity)
