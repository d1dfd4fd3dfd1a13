"""The tables of rating studies."""

from typing import Any

from sqlalchemy import (
    JSON,
    Boolean,
    Column,
    DateTime,
    Double,
    ForeignKey,
    ForeignKeyConstraint,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
    UniqueConstraint,
)

from steerline_server.store.schema import ID, AnyText, entity, link, metadata, required, runs

LEASED, RATED, SKIPPED = "leased", "rated", "skipped"

studies = entity(
    "studies",
    required("name", Text, unique=True),
    # Unset for a study that an import made.
    Column("run_id", ID, ForeignKey(runs.c.id), index=True),
    # A StudyDesign message.
    required("design", LargeBinary),
    # Secret, so that nobody can work out a rater's order and sides.
    required("salt", LargeBinary),
    required("check_count", Integer),
    required("failed_counts", JSON),
)

study_items = Table(
    "study_items",
    metadata,
    link("study_id", studies, owned=True, primary_key=True),
    # From 0, shuffled. Check items count down from -1.
    Column("position", Integer, primary_key=True),
    required("name", AnyText),
    # Its assignments in the state "rated", and whether it needs more.
    required("rating_count", Integer),
    required("is_open", Boolean),
    # Items that share one are resampled together. Empty if it is not known.
    required("prompt_key", AnyText),
    # Empty if it is not known, or if there is no second text.
    required("variant_a", AnyText),
    required("variant_b", AnyText),
    # In a study of a run, which keeps these outputs alive.
    Column("output_a", ID),
    Column("output_b", ID),
    # For a check item, a Judgement message with the answers that pass.
    Column("expected", LargeBinary),
    # A Material message. Last, so that SQLite reads the other columns without it.
    required("material", LargeBinary),
    UniqueConstraint("study_id", "name"),
    Index(None, "study_id", "is_open", "position"),
)

study_raters = entity(
    "study_raters",
    link("study_id", studies, owned=True),
    # The owner of a rater's key, or a name from an import.
    required("name", AnyText, index=True),
    required("invited", Boolean),
    # Every item before this position is complete, or was judged by them.
    required("next_position", Integer, default=0),
    Column("submit_time", DateTime),
    UniqueConstraint("study_id", "name"),
)


def _rater_and_item() -> tuple[Column[Any], ...]:
    rater = link("rater_id", study_raters, owned=True, primary_key=True)
    return rater, Column("item_position", Integer, primary_key=True)


# A rater's lease on an item, and then their latest judgement of it.
assignments = Table(
    "assignments",
    metadata,
    *_rater_and_item(),
    required("study_id", ID),
    # From 1 for each rater. Unset for an import.
    Column("number", Integer),
    # Whether the rater sees text b as A. Judgements are stored with the item's own sides.
    required("swapped", Boolean),
    # "leased", "rated" or "skipped".
    required("state", Text),
    Column("lease_start_time", DateTime),
    # Set while the state is "leased", even once it has passed.
    Column("lease_end_time", DateTime),
    # How many judgements it has had.
    required("revision", Integer),
    # A Judgement message.
    Column("judgement", LargeBinary),
    required("flagged", Boolean),
    Column("seconds", Double),
    Column("submit_time", DateTime),
    ForeignKeyConstraint(
        ["study_id", "item_position"],
        [study_items.c.study_id, study_items.c.position],
        ondelete="CASCADE",
    ),
    UniqueConstraint("rater_id", "number"),
    Index(None, "study_id", "item_position"),
    Index(None, "study_id", "lease_end_time"),
)

replaced_judgements = Table(
    "replaced_judgements",
    metadata,
    *_rater_and_item(),
    Column("revision", Integer, primary_key=True),
    required("judgement", LargeBinary),
    required("submit_time", DateTime),
)
