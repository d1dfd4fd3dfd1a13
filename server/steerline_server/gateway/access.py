"""Decides who may make a call. An RPC's .proto names the role that it needs."""

import asyncio
import time
from contextvars import ContextVar
from enum import Enum, auto

from google.protobuf.descriptor import MethodDescriptor
from grpc import StatusCode

from steerline.credentials import role_in_words
from steerline.errors import SteerlineError, unable
from steerline.v1.access_pb2 import ApiKey
from steerline.v1.roles_pb2 import (
    ROLE_ADMIN,
    ROLE_ANALYST,
    ROLE_ANY,
    ROLE_CALLER,
    ROLE_RATER,
    Role,
    required_role,
)
from steerline_server.store import keys
from steerline_server.store.database import Store, StoreUnavailable

# How long another process's revocation, or its first key, can go unnoticed.
MEMORY_SECONDS = 1
_OUTAGE_SECONDS = 3

_HOLDERS = {
    ROLE_ANY: (ROLE_CALLER, ROLE_ANALYST, ROLE_ADMIN, ROLE_RATER),
    ROLE_CALLER: (ROLE_CALLER, ROLE_ANALYST, ROLE_ADMIN),
    ROLE_ANALYST: (ROLE_ANALYST, ROLE_ADMIN),
    ROLE_ADMIN: (ROLE_ADMIN,),
    ROLE_RATER: (ROLE_RATER,),
}
_KEYLESS = ApiKey(role=ROLE_ADMIN)
_FIRST_KEY = "`steerline keys create NAME --role admin`"

identity: ContextVar[ApiKey] = ContextVar("identity")
"""The key behind the call that is being answered."""


class Reach(Enum):
    """Who can connect to a gateway."""

    OWNER = auto()
    """Only a user who could open the database too, and so needs no key."""
    MACHINE = auto()
    """Needs keys from the day that the first is issued."""
    NETWORK = auto()
    """Always needs keys."""


def role_of(rpc: MethodDescriptor) -> Role.ValueType:
    return Role.ValueType(rpc.GetOptions().Extensions[required_role])


class Guard:
    def __init__(self, store: Store, reach: Reach) -> None:
        self._store = store
        self._reach = reach
        self._locked = reach is Reach.NETWORK
        # By digest. Under None is the answer for a call with no key.
        self._known: dict[bytes | None, tuple[float, ApiKey]] = {}
        self._asking = asyncio.Lock()
        self._changes = 0
        self._lock_check: asyncio.Task[None] | None = None
        self._is_in_outage = False

    async def require_ready(self) -> None:
        if self._reach is Reach.OWNER:
            return
        self._locked = await self._store.read(keys.any_issued)
        if self._reach is Reach.NETWORK and not self._locked:
            raise unable(f"serving beyond this machine needs API keys; run {_FIRST_KEY} first")

    def require_admin_first(self, role: Role.ValueType) -> None:
        """The first key locks the gateway, so any other kind would shut its issuer out."""
        if self._reach is Reach.MACHINE and not identity.get().name and role != ROLE_ADMIN:
            raise unable(f"the first key locks this gateway, so it must come from {_FIRST_KEY}")

    def forget(self) -> None:
        """Makes a change to the keys hold from the next call on."""
        self._known.clear()
        self._changes += 1
        self._lock_check, self._is_in_outage = None, False

    async def admit(self, rpc: MethodDescriptor, authorization: str) -> ApiKey:
        """The caller's key, if it may make this call."""
        if (role := role_of(rpc)) not in _HOLDERS:
            message = f"{rpc.name} declares no role, so nobody may call it"
            raise SteerlineError(StatusCode.PERMISSION_DENIED, message)
        if self._reach is Reach.OWNER and role not in (ROLE_RATER, ROLE_ANY):
            return _KEYLESS
        if not authorization and role == ROLE_RATER:
            raise _unknown("rating needs a rater's own key, in STEERLINE_API_KEY")
        key = await self._identify(authorization)
        if key.role not in _HOLDERS[role]:
            needed, held = role_in_words(role), role_in_words(key.role)
            message = f"{rpc.name} needs the role {needed}, and this key has the role {held}"
            raise SteerlineError(StatusCode.PERMISSION_DENIED, message)
        return key

    async def _identify(self, authorization: str) -> ApiKey:
        scheme, _, secret = authorization.partition(" ")
        if authorization and scheme.lower() != "bearer":
            raise _unknown("authorization must be `Bearer KEY`")
        digest = keys.digest_of(secret.strip()) if authorization else None
        if key := self._recall(digest):
            return key
        # One look-up at a time, so that a crowd with one key shares its answer.
        async with self._asking:
            if not (key := self._recall(digest)):
                end, changes = time.monotonic() + MEMORY_SECONDS, self._changes
                key = await self._look_up(digest)
                if changes == self._changes:
                    self._known[digest] = end, key
        return key

    def _recall(self, digest: bytes | None) -> ApiKey | None:
        end, key = self._known.get(digest, (0, None))
        return key if time.monotonic() < end else None

    async def _look_up(self, digest: bytes | None) -> ApiKey:
        if digest:
            if key := await self._store.read(keys.find, digest):
                return key
            raise _unknown("the API key is unknown, or was revoked")
        if self._reach is Reach.MACHINE and not self._locked:
            await self._look_for_first_key()
        if self._locked:
            raise _unknown("this gateway needs an API key; commands read STEERLINE_API_KEY")
        return _KEYLESS

    async def _look_for_first_key(self) -> None:
        """A gateway that had no keys when its database went away stays open, and does not wait."""
        if not self._lock_check or self._lock_check.done():
            self._lock_check = asyncio.create_task(self._check_lock())
        if not self._is_in_outage:
            _, late = await asyncio.wait([self._lock_check], timeout=_OUTAGE_SECONDS)
            self._is_in_outage |= bool(late)

    async def _check_lock(self) -> None:
        try:
            self._locked = await self._store.read(keys.any_issued) or self._locked
            self._is_in_outage = False
        except StoreUnavailable:
            self._is_in_outage = True


def _unknown(message: str) -> SteerlineError:
    return SteerlineError(StatusCode.UNAUTHENTICATED, message)
