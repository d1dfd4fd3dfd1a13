"""The tables as they are today. Any change here needs a migration, and a new `REVISION`.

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

REVISION = "0001"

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
_ID = BigInteger().with_variant(Integer, "sqlite")


def _entity(name: str, *columns: Any) -> Table:
    """A table whose ids are never used again, even after a delete."""
    key = Column("id", _ID, primary_key=True)
    created = _required("create_time", DateTime, default=now)
    return Table(name, metadata, key, *columns, created, sqlite_autoincrement=True)


def _required(name: str, kind: Any, **options: Any) -> Column[Any]:
    return Column(name, kind, nullable=False, **options)


def _link(name: str, table: Table, *, owned: bool = False, **options: Any) -> Column[Any]:
    """An owned row is deleted with the row that it points to; any other keeps that row alive."""
    target = ForeignKey(table.c.id, ondelete="CASCADE" if owned else None)
    return Column(name, _ID, target, nullable=False, **options)


requests = Table(
    "requests",
    metadata,
    Column("request_id", AnyText, primary_key=True),
    _required("digest", LargeBinary),
    _required("reply", LargeBinary),
    _required("create_time", DateTime, default=now),
)

jobs = _entity(
    "jobs",
    _required("kind", Text),
    _required("subject", Text),
    # "active", "succeeded", "failed" or "cancelled".
    _required("state", Text, index=True),
    Column("error", AnyText),
    # Only the holder of the lease may save results. Once it expires, any process may take it.
    Column("lease", Text),
    Column("lease_end_time", DateTime),
    _required("update_time", DateTime, default=now),
)

job_steps = Table(
    "job_steps",
    metadata,
    _link("job_id", jobs, owned=True, primary_key=True),
    Column("position", Integer, primary_key=True),
    _required("name", Text),
    _required("total_count", BigInteger),
    _required("done_count", BigInteger, default=0),
    _required("failed_count", BigInteger, default=0),
)

variants = _entity(
    "variants",
    _required("name", Text, unique=True),
    # The case of Variant.kind.
    _required("kind", Text),
    # A Variant message.
    _required("definition", LargeBinary),
)

prompt_sets = _entity(
    "prompt_sets",
    _required("name", Text, unique=True),
    _required("digest", LargeBinary),
    _required("prompt_count", Integer),
    _required("fields", JSON),
)

prompts = Table(
    "prompts",
    metadata,
    _link("prompt_set_id", prompt_sets, owned=True, primary_key=True),
    # From 0, with no gaps.
    Column("position", Integer, primary_key=True),
    _required("key", AnyText),
    _required("text", AnyText),
    _required("reference_texts", JSON),
    _required("source", AnyText),
    _required("required_words", JSON),
    _required("target_label", AnyText),
    _required("attributes", JSON),
    UniqueConstraint("prompt_set_id", "key"),
)

# One variant's outputs for one prompt set. Runs may share one.
output_sets = _entity(
    "output_sets",
    _link("variant_id", variants, owned=True),
    _link("prompt_set_id", prompt_sets, owned=True, index=True),
    # Of an import's content. Unset for outputs that a run made, which go with their last run.
    Column("digest", LargeBinary),
    # How many outputs it has once it is whole.
    _required("output_count", Integer),
    # The most that one prompt has.
    _required("samples", Integer),
    # Set for an import, so that a variant has at most one for a prompt set.
    Column("import_number", Integer),
    UniqueConstraint("variant_id", "prompt_set_id", "import_number"),
)

outputs = _entity(
    "outputs",
    _link("output_set_id", output_sets, owned=True),
    _required("prompt_position", Integer),
    _required("sample", Integer),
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

runs = _entity(
    "runs",
    _required("name", Text, unique=True),
    _link("prompt_set_id", prompt_sets, index=True),
    _link("job_id", jobs, unique=True),
    _required("samples", Integer),
    _required("seed", BigInteger),
    _required("baseline_position", Integer),
)

run_variants = Table(
    "run_variants",
    metadata,
    _link("run_id", runs, owned=True, primary_key=True),
    Column("position", Integer, primary_key=True),
    _link("output_set_id", output_sets, index=True),
)

run_metrics = Table(
    "run_metrics",
    metadata,
    _link("run_id", runs, owned=True, primary_key=True),
    Column("position", Integer, primary_key=True),
    # As it was typed.
    _required("spec", AnyText),
    _required("name", Text),
    # With the defaults of the day filled in.
    _required("params", JSON),
    _required("signature", AnyText),
    # What follows its scores' names.
    _required("suffix", AnyText),
)


def _of_run_metric() -> tuple[Any, ...]:
    return (
        Column("run_id", _ID, primary_key=True),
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
    Column("output_id", _ID, primary_key=True),
    # The metric's own statistics, in the form that its signature names.
    _required("data", LargeBinary),
    # Why the metric could not measure the output; empty if it could.
    _required("reason", AnyText),
    # The output's own scores, by name.
    _required("item_values", JSON),
)

results = Table(
    "results",
    metadata,
    *_of_run_metric(),
    Column("score_position", Integer, primary_key=True),
    Column("variant_position", Integer, primary_key=True),
    # A Result message.
    _required("result", LargeBinary),
)

# Statistics that took a model to make, by a digest of the metric and the texts. Safe to empty.
score_cache = Table(
    "score_cache",
    metadata,
    Column("key", LargeBinary, primary_key=True),
    _required("data", LargeBinary),
    _required("create_time", DateTime, default=now),
)
