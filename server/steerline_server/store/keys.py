"""API keys. Only a digest of each is stored, and no error repeats one."""

import hashlib
import secrets

from grpc import StatusCode
from sqlalchemy import ColumnElement, Connection, insert, select, update

from steerline.errors import SteerlineError
from steerline.v1.access_pb2 import ApiKey, KeyLimits
from steerline.v1.roles_pb2 import ROLE_RATER, Role
from steerline.wording import KEY_PREFIX
from steerline_server.store import lookup
from steerline_server.store.key_schema import api_keys
from steerline_server.store.lookup import Page, Record
from steerline_server.store.schema import now

_LIVE = api_keys.c.revoke_time.is_(None)


def digest_of(secret: str) -> bytes:
    return hashlib.sha256(secret.encode()).digest()


def issue(
    db: Connection, owner: str, role: Role.ValueType, limits: KeyLimits | None = None
) -> ApiKey:
    name = f"k{secrets.token_hex(5)}"
    # Longer than any name, so that a key that is pasted in place of one is never stored.
    secret = f"{KEY_PREFIX}{name}_{secrets.token_hex(32)}"
    values = {"name": name, "digest": digest_of(secret), "owner": owner, "role": role}
    values |= _given(limits or KeyLimits())
    key = _to_message(db.execute(insert(api_keys).values(values).returning(api_keys)).one())
    key.secret = secret
    return key


def for_rater(db: Connection, rater: str, *, anew: bool) -> ApiKey:
    """The rater's newest key, with its secret if it had to be issued."""
    theirs = (api_keys.c.owner == rater) & (api_keys.c.role == ROLE_RATER)
    if anew:
        _revoke(db, theirs)
    return _newest(db, theirs & _LIVE) or issue(db, rater, ROLE_RATER)


def find(db: Connection, digest: bytes) -> ApiKey | None:
    """The key with this digest, unless it was revoked."""
    return _newest(db, (api_keys.c.digest == digest) & _LIVE)


def any_issued(db: Connection) -> bool:
    return db.scalar(select(api_keys.c.id).limit(1)) is not None


def page_of(db: Connection, page: Page) -> tuple[list[ApiKey], int | None]:
    rows, following = lookup.newest_first(db, api_keys, page)
    return list(map(_to_message, rows)), following


def revoke(db: Connection, name_or_secret: str) -> ApiKey:
    row = _named(db, name_or_secret)
    _revoke(db, api_keys.c.id == row.id)
    return _to_message(_named(db, row.name))


def limit(db: Connection, name_or_secret: str, limits: KeyLimits) -> ApiKey:
    row = _named(db, name_or_secret)
    if changes := _given(limits):
        db.execute(update(api_keys).where(api_keys.c.id == row.id).values(changes))
    return _to_message(_named(db, row.name))


def _named(db: Connection, name_or_secret: str) -> Record:
    name = name_or_secret.strip().removeprefix(KEY_PREFIX).partition("_")[0]
    if not (row := lookup.find(db, api_keys, name)):
        message = "no key has that name; `steerline keys list` shows them"
        raise SteerlineError(StatusCode.NOT_FOUND, message)
    return row


def _given(limits: KeyLimits) -> dict[str, int | None]:
    return {field.name: value or None for field, value in limits.ListFields()}


def _revoke(db: Connection, which: ColumnElement[bool]) -> None:
    db.execute(update(api_keys).where(which, _LIVE).values(revoke_time=now()))


def _newest(db: Connection, which: ColumnElement[bool]) -> ApiKey | None:
    row = db.execute(select(api_keys).where(which).order_by(api_keys.c.id.desc()).limit(1)).first()
    return _to_message(row) if row else None


def _to_message(row: Record) -> ApiKey:
    fields = "name", "owner", "role", "create_time", "revoke_time"
    limits = KeyLimits(calls_per_minute=row.calls_per_minute, concurrent_calls=row.concurrent_calls)
    return ApiKey(**{field: getattr(row, field) for field in fields}, limits=limits)
