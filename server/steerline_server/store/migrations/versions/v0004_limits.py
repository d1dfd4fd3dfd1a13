"""Limits on keys, and idempotency keys for generation."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("api_keys", sa.Column("calls_per_minute", sa.Integer(), nullable=True))
    op.add_column("api_keys", sa.Column("concurrent_calls", sa.Integer(), nullable=True))
    op.create_table(
        "generations",
        sa.Column("owner", sa.Text(), nullable=False),
        sa.Column("idempotency_key", sa.Text(), nullable=False),
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.Column("seed", sa.BigInteger(), nullable=False),
        sa.Column("lease", sa.Text(), nullable=False),
        sa.Column("lease_end_time", sa.DateTime(), nullable=False),
        sa.Column("result", sa.LargeBinary(), nullable=True),
        sa.Column("create_time", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("owner", "idempotency_key", name="pk_generations"),
    )
    op.create_index("ix_generations_create_time", "generations", ["create_time"])
