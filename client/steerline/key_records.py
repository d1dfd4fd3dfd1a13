"""API keys as dictionaries."""

from steerline.credentials import role_in_words
from steerline.records import Record
from steerline.v1.access_pb2 import ApiKey


def key_record(key: ApiKey) -> Record:
    return {
        "name": key.name or None,
        "owner": key.owner or None,
        "role": role_in_words(key.role),
        "calls_per_minute": key.limits.calls_per_minute or None,
        "concurrent_calls": key.limits.concurrent_calls or None,
        "created": key.create_time.ToJsonString() if key.name else None,
        "revoked": key.revoke_time.ToJsonString() if key.HasField("revoke_time") else None,
        **({"key": key.secret} if key.secret else {}),
    }
