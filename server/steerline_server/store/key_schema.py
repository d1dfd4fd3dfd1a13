"""The table of API keys."""

from sqlalchemy import Column, DateTime, Integer, LargeBinary, Text

from steerline_server.store.schema import entity, required

# A row is never deleted: that there is one is what makes gateways ask for keys.
api_keys = entity(
    "api_keys",
    required("name", Text, unique=True),
    # SHA-256 of the whole key, which is too random to need a slow hash.
    required("digest", LargeBinary, unique=True),
    required("owner", Text, index=True),
    # A Role.
    required("role", Integer),
    Column("revoke_time", DateTime),
    Column("calls_per_minute", Integer),
    Column("concurrent_calls", Integer),
)
