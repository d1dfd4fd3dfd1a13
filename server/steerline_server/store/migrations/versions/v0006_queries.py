"""Catalogues, their clicks, their generators and their stored queries."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "catalogues",
        sa.Column("id", ID, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("description", sa.Text(), nullable=False),
        sa.Column("item_count", sa.BigInteger(), nullable=False),
        sa.Column("head_count", sa.BigInteger(), nullable=False),
        sa.Column("pair_count", sa.BigInteger(), nullable=False),
        sa.Column("clicks_digest", sa.LargeBinary(), nullable=True),
        sa.Column("create_time", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_catalogues"),
        sa.UniqueConstraint("name", name="uq_catalogues_name"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "items",
        sa.Column("id", ID, nullable=False),
        *_link("items", "catalogue_id", "catalogues", "CASCADE"),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("title", sa.Text(), nullable=False),
        sa.Column("category", sa.Text(), nullable=False),
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_items"),
        sa.UniqueConstraint("catalogue_id", "key", name="uq_items_catalogue_id_key"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_items_catalogue_id_id", "items", ["catalogue_id", "id"])
    op.create_table(
        "item_images",
        *_link("item_images", "item_id", "items", "CASCADE"),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("item_id", name="pk_item_images"),
    )
    op.create_table(
        "item_clicks",
        *_link("item_clicks", "item_id", "items", "CASCADE"),
        sa.Column("query", sa.Text(), nullable=False),
        sa.Column("clicks", sa.Double(), nullable=False),
        sa.Column("conversions", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("item_id", "query", name="pk_item_clicks"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "catalogue_variants",
        *_link("catalogue_variants", "variant_id", "variants", "CASCADE"),
        *_link("catalogue_variants", "catalogue_id", "catalogues"),
        sa.Column("trained_arm", sa.Integer(), nullable=True),
        sa.Column("is_precomputed", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("variant_id", name="pk_catalogue_variants"),
    )
    op.create_index("ix_catalogue_variants_catalogue_id", "catalogue_variants", ["catalogue_id"])
    op.create_table(
        "suggestions",
        *_link("suggestions", "item_id", "items", "CASCADE"),
        *_link("suggestions", "variant_id", "variants", "CASCADE"),
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.Column("queries", sa.LargeBinary(), nullable=False),
        sa.Column("has_failed", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("item_id", "variant_id", name="pk_suggestions"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "query_trainings",
        *_link("query_trainings", "job_id", "jobs", "CASCADE"),
        sa.Column("plan", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("job_id", name="pk_query_trainings"),
    )


def _link(
    table: str, column: str, target: str, ondelete: str | None = None
) -> tuple[sa.Column[int], sa.ForeignKeyConstraint]:
    name = f"fk_{table}_{column}"
    key = sa.ForeignKeyConstraint([column], [f"{target}.id"], name=name, ondelete=ondelete)
    return sa.Column(column, ID, nullable=False), key
