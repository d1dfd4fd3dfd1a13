"""Jobs, variants, prompt sets, outputs, runs and scores."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "jobs",
        sa.Column("id", ID, nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("error", sa.Text(), nullable=True),
        sa.Column("lease", sa.Text(), nullable=True),
        sa.Column("lease_end_time", sa.DateTime(), nullable=True),
        sa.Column("update_time", sa.DateTime(), nullable=False),
        sa.Column("create_time", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_jobs"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_jobs_state", "jobs", ["state"], unique=False)
    op.create_table(
        "prompt_sets",
        sa.Column("id", ID, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.Column("prompt_count", sa.Integer(), nullable=False),
        sa.Column("fields", sa.JSON(), nullable=False),
        sa.Column("create_time", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_prompt_sets"),
        sa.UniqueConstraint("name", name="uq_prompt_sets_name"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "requests",
        sa.Column("request_id", sa.Text(), nullable=False),
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.Column("reply", sa.LargeBinary(), nullable=False),
        sa.Column("create_time", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("request_id", name="pk_requests"),
    )
    op.create_table(
        "score_cache",
        sa.Column("key", sa.LargeBinary(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.Column("create_time", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("key", name="pk_score_cache"),
    )
    op.create_table(
        "variants",
        sa.Column("id", ID, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("definition", sa.LargeBinary(), nullable=False),
        sa.Column("create_time", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_variants"),
        sa.UniqueConstraint("name", name="uq_variants_name"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "job_steps",
        sa.Column("job_id", ID, nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("total_count", sa.BigInteger(), nullable=False),
        sa.Column("done_count", sa.BigInteger(), nullable=False),
        sa.Column("failed_count", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(
            ["job_id"], ["jobs.id"], name="fk_job_steps_job_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("job_id", "position", name="pk_job_steps"),
    )
    op.create_table(
        "output_sets",
        sa.Column("id", ID, nullable=False),
        sa.Column("variant_id", ID, nullable=False),
        sa.Column("prompt_set_id", ID, nullable=False),
        sa.Column("digest", sa.LargeBinary(), nullable=True),
        sa.Column("output_count", sa.Integer(), nullable=False),
        sa.Column("samples", sa.Integer(), nullable=False),
        sa.Column("import_number", sa.Integer(), nullable=True),
        sa.Column("create_time", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(
            ["prompt_set_id"],
            ["prompt_sets.id"],
            name="fk_output_sets_prompt_set_id",
            ondelete="CASCADE",
        ),
        sa.ForeignKeyConstraint(
            ["variant_id"], ["variants.id"], name="fk_output_sets_variant_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_output_sets"),
        sa.UniqueConstraint(
            "variant_id",
            "prompt_set_id",
            "import_number",
            name="uq_output_sets_variant_id_prompt_set_id_import_number",
        ),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_output_sets_prompt_set_id", "output_sets", ["prompt_set_id"], unique=False)
    op.create_table(
        "prompts",
        sa.Column("prompt_set_id", ID, nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("reference_texts", sa.JSON(), nullable=False),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("required_words", sa.JSON(), nullable=False),
        sa.Column("target_label", sa.Text(), nullable=False),
        sa.Column("attributes", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(
            ["prompt_set_id"],
            ["prompt_sets.id"],
            name="fk_prompts_prompt_set_id",
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("prompt_set_id", "position", name="pk_prompts"),
        sa.UniqueConstraint("prompt_set_id", "key", name="uq_prompts_prompt_set_id_key"),
    )
    op.create_table(
        "runs",
        sa.Column("id", ID, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("prompt_set_id", ID, nullable=False),
        sa.Column("job_id", ID, nullable=False),
        sa.Column("samples", sa.Integer(), nullable=False),
        sa.Column("seed", sa.BigInteger(), nullable=False),
        sa.Column("baseline_position", sa.Integer(), nullable=False),
        sa.Column("create_time", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name="fk_runs_job_id"),
        sa.ForeignKeyConstraint(
            ["prompt_set_id"], ["prompt_sets.id"], name="fk_runs_prompt_set_id"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_runs"),
        sa.UniqueConstraint("job_id", name="uq_runs_job_id"),
        sa.UniqueConstraint("name", name="uq_runs_name"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_runs_prompt_set_id", "runs", ["prompt_set_id"], unique=False)
    op.create_table(
        "outputs",
        sa.Column("id", ID, nullable=False),
        sa.Column("output_set_id", ID, nullable=False),
        sa.Column("prompt_position", sa.Integer(), nullable=False),
        sa.Column("sample", sa.Integer(), nullable=False),
        sa.Column("text", sa.Text(), nullable=True),
        sa.Column("error", sa.Text(), nullable=True),
        sa.Column("seed", sa.BigInteger(), nullable=True),
        sa.Column("finish_reason", sa.Integer(), nullable=True),
        sa.Column("generated_tokens", sa.Integer(), nullable=True),
        sa.Column("latency", sa.Double(), nullable=True),
        sa.Column("origin", sa.JSON(), nullable=True),
        sa.Column("create_time", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(
            ["output_set_id"],
            ["output_sets.id"],
            name="fk_outputs_output_set_id",
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("id", name="pk_outputs"),
        sa.UniqueConstraint(
            "output_set_id",
            "prompt_position",
            "sample",
            name="uq_outputs_output_set_id_prompt_position_sample",
        ),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "run_metrics",
        sa.Column("run_id", ID, nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("spec", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("params", sa.JSON(), nullable=False),
        sa.Column("signature", sa.Text(), nullable=False),
        sa.Column("suffix", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["run_id"], ["runs.id"], name="fk_run_metrics_run_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("run_id", "position", name="pk_run_metrics"),
    )
    op.create_table(
        "run_variants",
        sa.Column("run_id", ID, nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("output_set_id", ID, nullable=False),
        sa.ForeignKeyConstraint(
            ["output_set_id"], ["output_sets.id"], name="fk_run_variants_output_set_id"
        ),
        sa.ForeignKeyConstraint(
            ["run_id"], ["runs.id"], name="fk_run_variants_run_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("run_id", "position", name="pk_run_variants"),
    )
    op.create_index(
        "ix_run_variants_output_set_id", "run_variants", ["output_set_id"], unique=False
    )
    op.create_table(
        "results",
        sa.Column("run_id", ID, nullable=False),
        sa.Column("metric_position", sa.Integer(), nullable=False),
        sa.Column("score_position", sa.Integer(), nullable=False),
        sa.Column("variant_position", sa.Integer(), nullable=False),
        sa.Column("result", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["run_id", "metric_position"],
            ["run_metrics.run_id", "run_metrics.position"],
            name="fk_results_run_id_metric_position",
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint(
            "run_id", "metric_position", "score_position", "variant_position", name="pk_results"
        ),
    )
    op.create_table(
        "scores",
        sa.Column("run_id", ID, nullable=False),
        sa.Column("metric_position", sa.Integer(), nullable=False),
        sa.Column("output_id", ID, nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("item_values", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(
            ["run_id", "metric_position"],
            ["run_metrics.run_id", "run_metrics.position"],
            name="fk_scores_run_id_metric_position",
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("run_id", "metric_position", "output_id", name="pk_scores"),
    )
