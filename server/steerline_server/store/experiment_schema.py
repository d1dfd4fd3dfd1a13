"""The tables of experiments. Events are the record; histories and sums can be counted from them."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Index,
    Integer,
    LargeBinary,
    SmallInteger,
    Table,
    Text,
    UniqueConstraint,
)

from steerline_server.store.schema import ID, AnyText, entity, link, metadata, required, variants

# Ids are compared as bytes, which is also PostgreSQL's fastest way.
_KEY = Text().with_variant(Text(collation="C"), "postgresql")


def _keyed(name: str, *columns: Any) -> Table:
    """A large table, which SQLite keeps in the order of its key so that a write touches one page.

    It has no foreign key, which would be checked for each row; `experiments.delete` clears it.
    """
    return Table(name, metadata, *columns, sqlite_with_rowid=False)


experiments = entity(
    "experiments",
    required("name", Text, unique=True),
    required("description", AnyText),
    required("simulated", Boolean),
    Column("end_time", DateTime),
    Column("kept_arm", Text),
    required("orphan_clicks", BigInteger, default=0),
)

# A phase starts at its `create_time`.
phases = entity(
    "experiment_phases",
    link("experiment_id", experiments, owned=True),
    required("number", Integer),
    # An ExperimentDesign message. Elsewhere, an arm or a segment is its position here, from 0.
    required("design", LargeBinary),
    UniqueConstraint("experiment_id", "number"),
)

# The arms that are variants, which it keeps alive.
experiment_arms = Table(
    "experiment_arms",
    metadata,
    link("phase_id", phases, owned=True, primary_key=True),
    Column("position", Integer, primary_key=True),
    link("variant_id", variants, index=True),
)

# The arms that are switched off, by name, so that they stay off in a new phase.
off_arms = Table(
    "experiment_off_arms",
    metadata,
    link("experiment_id", experiments, owned=True, primary_key=True),
    Column("arm", Text, primary_key=True),
)

impressions = _keyed(
    "impressions",
    Column("experiment_id", ID, primary_key=True),
    Column("id", _KEY, primary_key=True),
    required("user_id", _KEY),
    # Its number.
    required("phase", Integer),
    required("arm", SmallInteger),
    # -1 for none.
    required("segment", SmallInteger),
    # In milliseconds since 1970.
    required("time", BigInteger),
    # 0 for the arm's own text, 1 for a fallback, 2 for nothing.
    required("shown", SmallInteger),
    # 0 if it came from after the experiment's end, or else 1.
    required("counted", SmallInteger),
)

clicks = _keyed(
    "clicks",
    Column("experiment_id", ID, primary_key=True),
    Column("id", _KEY, primary_key=True),
    required("impression_id", _KEY),
    required("time", BigInteger),
    Index("ix_clicks_experiment_id_impression_id", "experiment_id", "impression_id"),
)

user_histories = _keyed(
    "user_histories",
    Column("phase_id", ID, primary_key=True),
    Column("user_id", _KEY, primary_key=True),
    # The user's counts by arm, segment and day, as an array of `running_sums.STORED_CELL`.
    required("cells", LargeBinary),
)

# What each day added to the sums over users. Arm -1 is the users who were seen in several arms,
# and segment -1 is all impressions.
experiment_sums = Table(
    "experiment_sums",
    metadata,
    link("phase_id", phases, owned=True, primary_key=True),
    Column("arm", SmallInteger, primary_key=True),
    Column("segment", SmallInteger, primary_key=True),
    # Since 1970, in UTC.
    Column("day", Integer, primary_key=True),
    required("users", BigInteger),
    required("impressions", BigInteger),
    required("clicks", BigInteger),
    required("impressions_squared", BigInteger),
    required("clicks_squared", BigInteger),
    required("clicks_by_impressions", BigInteger),
    required("fallbacks", BigInteger),
    required("empties", BigInteger),
)
