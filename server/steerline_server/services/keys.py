"""AccessService."""

from steerline.v1.access_pb2 import (
    ApiKey,
    CreateKeyRequest,
    GetIdentityRequest,
    ListKeysRequest,
    ListKeysResponse,
    RevokeKeyRequest,
    UpdateKeyLimitsRequest,
)
from steerline_server.gateway.access import Guard, identity
from steerline_server.services.common import check_name, page_of, token_for
from steerline_server.store import keys
from steerline_server.store.database import Store


class AccessService:
    def __init__(self, store: Store, guard: Guard) -> None:
        self._store = store
        self._guard = guard

    async def CreateKey(self, request: CreateKeyRequest) -> ApiKey:
        check_name("owner", request.owner)
        self._guard.require_admin_first(request.role)
        key = await self._store.write(keys.issue, request.owner, request.role, request.limits)
        self._guard.forget()
        return key

    async def ListKeys(self, request: ListKeysRequest) -> ListKeysResponse:
        found, following = await self._store.read(keys.page_of, page_of(request))
        return ListKeysResponse(keys=found, next_page_token=token_for(following))

    async def RevokeKey(self, request: RevokeKeyRequest) -> ApiKey:
        key = await self._store.write(keys.revoke, request.name)
        self._guard.forget()
        return key

    async def UpdateKeyLimits(self, request: UpdateKeyLimitsRequest) -> ApiKey:
        key = await self._store.write(keys.limit, request.name, request.limits)
        self._guard.forget()
        return key

    async def GetIdentity(self, request: GetIdentityRequest) -> ApiKey:
        return identity.get()
