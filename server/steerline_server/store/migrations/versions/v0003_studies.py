"""API keys, and rating studies."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "api_keys",
        sa.Column("id", ID, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.Column("owner", sa.Text(), nullable=False),
        sa.Column("role", sa.Integer(), nullable=False),
        sa.Column("revoke_time", sa.DateTime(), nullable=True),
        sa.Column("create_time", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_api_keys"),
        sa.UniqueConstraint("digest", name="uq_api_keys_digest"),
        sa.UniqueConstraint("name", name="uq_api_keys_name"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_api_keys_owner", "api_keys", ["owner"])
    op.create_table(
        "studies",
        sa.Column("id", ID, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("run_id", ID, nullable=True),
        sa.Column("design", sa.LargeBinary(), nullable=False),
        sa.Column("salt", sa.LargeBinary(), nullable=False),
        sa.Column("check_count", sa.Integer(), nullable=False),
        sa.Column("failed_counts", sa.JSON(), nullable=False),
        sa.Column("create_time", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name="fk_studies_run_id"),
        sa.PrimaryKeyConstraint("id", name="pk_studies"),
        sa.UniqueConstraint("name", name="uq_studies_name"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_studies_run_id", "studies", ["run_id"])
    op.create_table(
        "study_items",
        sa.Column("study_id", ID, nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("rating_count", sa.Integer(), nullable=False),
        sa.Column("is_open", sa.Boolean(), nullable=False),
        sa.Column("prompt_key", sa.Text(), nullable=False),
        sa.Column("variant_a", sa.Text(), nullable=False),
        sa.Column("variant_b", sa.Text(), nullable=False),
        sa.Column("output_a", ID, nullable=True),
        sa.Column("output_b", ID, nullable=True),
        sa.Column("expected", sa.LargeBinary(), nullable=True),
        sa.Column("material", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["study_id"], ["studies.id"], name="fk_study_items_study_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("study_id", "position", name="pk_study_items"),
        sa.UniqueConstraint("study_id", "name", name="uq_study_items_study_id_name"),
    )
    op.create_index(
        "ix_study_items_study_id_is_open_position",
        "study_items",
        ["study_id", "is_open", "position"],
    )
    op.create_table(
        "study_raters",
        sa.Column("id", ID, nullable=False),
        sa.Column("study_id", ID, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("invited", sa.Boolean(), nullable=False),
        sa.Column("next_position", sa.Integer(), nullable=False),
        sa.Column("submit_time", sa.DateTime(), nullable=True),
        sa.Column("create_time", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(
            ["study_id"], ["studies.id"], name="fk_study_raters_study_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_study_raters"),
        sa.UniqueConstraint("study_id", "name", name="uq_study_raters_study_id_name"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_study_raters_name", "study_raters", ["name"])
    op.create_table(
        "assignments",
        sa.Column("rater_id", ID, nullable=False),
        sa.Column("item_position", sa.Integer(), nullable=False),
        sa.Column("study_id", ID, nullable=False),
        sa.Column("number", sa.Integer(), nullable=True),
        sa.Column("swapped", sa.Boolean(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("lease_start_time", sa.DateTime(), nullable=True),
        sa.Column("lease_end_time", sa.DateTime(), nullable=True),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("judgement", sa.LargeBinary(), nullable=True),
        sa.Column("flagged", sa.Boolean(), nullable=False),
        sa.Column("seconds", sa.Double(), nullable=True),
        sa.Column("submit_time", sa.DateTime(), nullable=True),
        sa.ForeignKeyConstraint(
            ["rater_id"], ["study_raters.id"], name="fk_assignments_rater_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["study_id", "item_position"],
            ["study_items.study_id", "study_items.position"],
            name="fk_assignments_study_id_item_position",
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("rater_id", "item_position", name="pk_assignments"),
        sa.UniqueConstraint("rater_id", "number", name="uq_assignments_rater_id_number"),
    )
    op.create_index(
        "ix_assignments_study_id_item_position", "assignments", ["study_id", "item_position"]
    )
    op.create_index(
        "ix_assignments_study_id_lease_end_time", "assignments", ["study_id", "lease_end_time"]
    )
    op.create_table(
        "replaced_judgements",
        sa.Column("rater_id", ID, nullable=False),
        sa.Column("item_position", sa.Integer(), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("judgement", sa.LargeBinary(), nullable=False),
        sa.Column("submit_time", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(
            ["rater_id"],
            ["study_raters.id"],
            name="fk_replaced_judgements_rater_id",
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint(
            "rater_id", "item_position", "revision", name="pk_replaced_judgements"
        ),
    )
