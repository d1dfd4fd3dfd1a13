"""Experiments, their events and their running sums."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    _create(
        "experiments",
        {"id": ID},
        {"name": sa.Text, "description": sa.Text, "simulated": sa.Boolean},
        sa.Column("end_time", sa.DateTime),
        sa.Column("kept_arm", sa.Text),
        sa.Column("orphan_clicks", sa.BigInteger, nullable=False),
        sa.Column("create_time", sa.DateTime, nullable=False),
        sa.UniqueConstraint("name", name="uq_experiments_name"),
        sqlite_autoincrement=True,
    )
    _create(
        "experiment_phases",
        {"id": ID},
        {
            "experiment_id": ID,
            "number": sa.Integer,
            "design": sa.LargeBinary,
            "create_time": sa.DateTime,
        },
        _owned("experiment_phases", "experiment_id", "experiments"),
        sa.UniqueConstraint(
            "experiment_id", "number", name="uq_experiment_phases_experiment_id_number"
        ),
        sqlite_autoincrement=True,
    )
    _create(
        "experiment_arms",
        {"phase_id": ID, "position": sa.Integer},
        {"variant_id": ID},
        _owned("experiment_arms", "phase_id", "experiment_phases"),
        sa.ForeignKeyConstraint(["variant_id"], ["variants.id"], "fk_experiment_arms_variant_id"),
    )
    op.create_index("ix_experiment_arms_variant_id", "experiment_arms", ["variant_id"])
    _create(
        "experiment_off_arms",
        {"experiment_id": ID, "arm": sa.Text},
        {},
        _owned("experiment_off_arms", "experiment_id", "experiments"),
    )
    _create(
        "impressions",
        {"experiment_id": ID, "id": KEY},
        {
            "user_id": KEY,
            "phase": sa.Integer,
            "arm": sa.SmallInteger,
            "segment": sa.SmallInteger,
            "time": sa.BigInteger,
            "shown": sa.SmallInteger,
            "counted": sa.SmallInteger,
        },
        sqlite_with_rowid=False,
    )
    _create(
        "clicks",
        {"experiment_id": ID, "id": KEY},
        {"impression_id": KEY, "time": sa.BigInteger},
        sqlite_with_rowid=False,
    )
    op.create_index(
        "ix_clicks_experiment_id_impression_id", "clicks", ["experiment_id", "impression_id"]
    )
    _create(
        "user_histories",
        {"phase_id": ID, "user_id": KEY},
        {"cells": sa.LargeBinary},
        sqlite_with_rowid=False,
    )
    sums = ["users", "impressions", "clicks", "impressions_squared", "clicks_squared"]
    _create(
        "experiment_sums",
        {"phase_id": ID, "arm": sa.SmallInteger, "segment": sa.SmallInteger, "day": sa.Integer},
        dict.fromkeys([*sums, "clicks_by_impressions", "fallbacks", "empties"], sa.BigInteger),
        _owned("experiment_sums", "phase_id", "experiment_phases"),
    )


def _create(
    table: str, key: dict[str, Any], required: dict[str, Any], *others: Any, **options: Any
) -> None:
    columns = [sa.Column(name, kind, nullable=False) for name, kind in (key | required).items()]
    primary = sa.PrimaryKeyConstraint(*key, name=f"pk_{table}")
    op.create_table(table, *columns, *others, primary, **options)


def _owned(table: str, column: str, owner: str) -> sa.ForeignKeyConstraint:
    name = f"fk_{table}_{column}"
    return sa.ForeignKeyConstraint([column], [f"{owner}.id"], name, ondelete="CASCADE")
