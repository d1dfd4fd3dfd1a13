"""The core tables. A change to any table needs a migration, and a new `REVISION`.

Times are UTC. A column that holds a protobuf message uses its wire format, which stays readable
as the message grows.
"""

import re
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Column,
    DateTime,
    Dialect,
    Double,
    ForeignKey,
    ForeignKeyConstraint,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    UniqueConstraint,
)

REVISION = "0006"

_ESCAPED = re.compile("\uffff(.)")


class AnyText(TypeDecorator[str]):
    """Text that may hold NUL, which PostgreSQL refuses. U+FFFF, never a character, escapes it."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and value.replace("\uffff", "\uffff1").replace("\0", "\uffff0")

    def process_result_value(self, value: str | None, dialect: Dialect) -> str | None:
        return value and _ESCAPED.sub(lambda match: "\0" if match[1] == "0" else "\uffff", value)


def now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)


# Named constraints, so that a migration can drop them on either database.
metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    }
)
# SQLite numbers only an INTEGER key by itself, and its INTEGER has 64 bits.
ID = BigInteger().with_variant(Integer, "sqlite")


def entity(name: str, *columns: Any) -> Table:
    """A table whose ids are never used again, even after a delete."""
    key = Column("id", ID, primary_key=True)
    created = required("create_time", DateTime, default=now)
    return Table(name, metadata, key, *columns, created, sqlite_autoincrement=True)


def required(name: str, kind: Any, **options: Any) -> Column[Any]:
    return Column(name, kind, nullable=False, **options)


def link(name: str, table: Table, *, owned: bool = False, **options: Any) -> Column[Any]:
    """An owned row is deleted with the row that it points to; any other keeps that row alive."""
    target = ForeignKey(table.c.id, ondelete="CASCADE" if owned else None)
    return Column(name, ID, target, nullable=False, **options)


requests = Table(
    "requests",
    metadata,
    Column("request_id", AnyText, primary_key=True),
    required("digest", LargeBinary),
    required("reply", LargeBinary),
    required("create_time", DateTime, default=now),
)

jobs = entity(
    "jobs",
    required("kind", Text),
    required("subject", Text),
    # "active", "queued", "succeeded", "failed" or "cancelled".
    required("state", Text, index=True),
    Column("error", AnyText),
    # Only the holder of the lease may save results. Once it expires, any process may take it.
    Column("lease", Text),
    Column("lease_end_time", DateTime),
    required("update_time", DateTime, default=now),
)

job_steps = Table(
    "job_steps",
    metadata,
    link("job_id", jobs, owned=True, primary_key=True),
    Column("position", Integer, primary_key=True),
    required("name", Text),
    required("total_count", BigInteger),
    required("done_count", BigInteger, default=0),
    required("failed_count", BigInteger, default=0),
)

variants = entity(
    "variants",
    required("name", Text, unique=True),
    # The case of Variant.kind.
    required("kind", Text),
    # A Variant message.
    required("definition", LargeBinary),
)

prompt_sets = entity(
    "prompt_sets",
    required("name", Text, unique=True),
    required("digest", LargeBinary),
    required("prompt_count", Integer),
    required("fields", JSON),
)

prompts = Table(
    "prompts",
    metadata,
    link("prompt_set_id", prompt_sets, owned=True, primary_key=True),
    # From 0, with no gaps.
    Column("position", Integer, primary_key=True),
    required("key", AnyText),
    required("text", AnyText),
    required("reference_texts", JSON),
    required("source", AnyText),
    required("required_words", JSON),
    required("target_label", AnyText),
    required("attributes", JSON),
    UniqueConstraint("prompt_set_id", "key"),
)

# One variant's outputs for one prompt set. Runs may share one.
output_sets = entity(
    "output_sets",
    link("variant_id", variants, owned=True),
    link("prompt_set_id", prompt_sets, owned=True, index=True),
    # Of an import's content. Unset for outputs that a run made, which go with their last run.
    Column("digest", LargeBinary),
    # How many outputs it has once it is whole.
    required("output_count", Integer),
    # The most that one prompt has.
    required("samples", Integer),
    # Set for an import, so that a variant has at most one for a prompt set.
    Column("import_number", Integer),
    UniqueConstraint("variant_id", "prompt_set_id", "import_number"),
)

outputs = entity(
    "outputs",
    link("output_set_id", output_sets, owned=True),
    required("prompt_position", Integer),
    required("sample", Integer),
    # Exactly one of these two is set.
    Column("text", AnyText),
    Column("error", AnyText),
    Column("seed", BigInteger),
    # A FinishReason.
    Column("finish_reason", Integer),
    Column("generated_tokens", Integer),
    Column("latency", Double),
    Column("origin", JSON(none_as_null=True)),
    UniqueConstraint("output_set_id", "prompt_position", "sample"),
)

runs = entity(
    "runs",
    required("name", Text, unique=True),
    link("prompt_set_id", prompt_sets, index=True),
    link("job_id", jobs, unique=True),
    required("samples", Integer),
    required("seed", BigInteger),
    required("baseline_position", Integer),
)

run_variants = Table(
    "run_variants",
    metadata,
    link("run_id", runs, owned=True, primary_key=True),
    Column("position", Integer, primary_key=True),
    link("output_set_id", output_sets, index=True),
)

run_metrics = Table(
    "run_metrics",
    metadata,
    link("run_id", runs, owned=True, primary_key=True),
    Column("position", Integer, primary_key=True),
    # As it was typed.
    required("spec", AnyText),
    required("name", Text),
    # With the defaults of the day filled in.
    required("params", JSON),
    required("signature", AnyText),
    # What follows its scores' names.
    required("suffix", AnyText),
)


def _of_run_metric() -> tuple[Any, ...]:
    return (
        Column("run_id", ID, primary_key=True),
        Column("metric_position", Integer, primary_key=True),
        ForeignKeyConstraint(
            ["run_id", "metric_position"],
            [run_metrics.c.run_id, run_metrics.c.position],
            ondelete="CASCADE",
        ),
    )


# A row for each metric and output of a run, failed outputs included.
scores = Table(
    "scores",
    metadata,
    *_of_run_metric(),
    # Not a foreign key, whose index would double the cost of a write: run_variants keeps it alive.
    Column("output_id", ID, primary_key=True),
    # The metric's own statistics, in the form that its signature names.
    required("data", LargeBinary),
    # Why the metric could not measure the output; empty if it could.
    required("reason", AnyText),
    # The output's own scores, by name.
    required("item_values", JSON),
)

results = Table(
    "results",
    metadata,
    *_of_run_metric(),
    Column("score_position", Integer, primary_key=True),
    Column("variant_position", Integer, primary_key=True),
    # A Result message.
    required("result", LargeBinary),
)

# Statistics that took a model to make, by a digest of the metric and the texts. Safe to empty.
score_cache = Table(
    "score_cache",
    metadata,
    Column("key", LargeBinary, primary_key=True),
    required("data", LargeBinary),
    required("create_time", DateTime, default=now),
)
