"""The table of generations that were asked for with an idempotency key."""

from sqlalchemy import BigInteger, Column, DateTime, LargeBinary, Table, Text

from steerline_server.store.schema import AnyText, metadata, now, required

generations = Table(
    "generations",
    metadata,
    # That of the API key, or empty where none is needed.
    Column("owner", Text, primary_key=True),
    Column("idempotency_key", AnyText, primary_key=True),
    required("digest", LargeBinary),
    # For a request that has none, so that every attempt writes the same text.
    required("seed", BigInteger),
    # The attempt that is running, or that ran last.
    required("lease", Text),
    required("lease_end_time", DateTime),
    # A GenerateResponse.
    Column("result", LargeBinary),
    required("create_time", DateTime, default=now, index=True),
)
