"""Controllers, trainings and their files."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "blobs",
        sa.Column("id", ID, nullable=False),
        sa.Column("digest", sa.Text(), nullable=True),
        sa.Column("size_bytes", sa.BigInteger(), nullable=True),
        sa.Column("is_kept", sa.Boolean(), nullable=False),
        sa.Column("create_time", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_blobs"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_blobs_digest", "blobs", ["digest"])
    op.create_table(
        "blob_pieces",
        sa.Column("blob_id", ID, nullable=False),
        sa.Column("start", sa.BigInteger(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        _link("blob_pieces", "blob_id", "blobs", "CASCADE"),
        sa.PrimaryKeyConstraint("blob_id", "start", name="pk_blob_pieces"),
    )
    op.create_table(
        "controller_names",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("last_version", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_controller_names"),
    )
    op.create_table(
        "controllers",
        sa.Column("id", ID, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("blob_id", ID, nullable=False),
        sa.Column("definition", sa.LargeBinary(), nullable=False),
        sa.Column("create_time", sa.DateTime(), nullable=False),
        _link("controllers", "blob_id", "blobs"),
        sa.PrimaryKeyConstraint("id", name="pk_controllers"),
        sa.UniqueConstraint("name", "version", name="uq_controllers_name_version"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_controllers_blob_id", "controllers", ["blob_id"])
    op.create_table(
        "variant_controllers",
        sa.Column("variant_id", ID, nullable=False),
        sa.Column("controller_id", ID, nullable=False),
        _link("variant_controllers", "variant_id", "variants", "CASCADE"),
        _link("variant_controllers", "controller_id", "controllers"),
        sa.PrimaryKeyConstraint("variant_id", "controller_id", name="pk_variant_controllers"),
    )
    op.create_index(
        "ix_variant_controllers_controller_id", "variant_controllers", ["controller_id"]
    )
    op.create_table(
        "trainings",
        sa.Column("job_id", ID, nullable=False),
        sa.Column("first_card", sa.LargeBinary(), nullable=False),
        sa.Column("card", sa.LargeBinary(), nullable=False),
        sa.Column("examples_id", ID, nullable=True),
        sa.Column("checkpoint_id", ID, nullable=True),
        sa.Column("checkpoint_step", sa.Integer(), nullable=False),
        sa.Column("controller", sa.Text(), nullable=True),
        _link("trainings", "job_id", "jobs", "CASCADE"),
        _link("trainings", "examples_id", "blobs"),
        _link("trainings", "checkpoint_id", "blobs"),
        sa.PrimaryKeyConstraint("job_id", name="pk_trainings"),
    )


def _link(
    table: str, column: str, target: str, ondelete: str | None = None
) -> sa.ForeignKeyConstraint:
    name = f"fk_{table}_{column}"
    return sa.ForeignKeyConstraint([column], [f"{target}.id"], name=name, ondelete=ondelete)
