"""The tables of catalogues, their clicks, their generators and the queries that those have made."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
    UniqueConstraint,
)

from steerline_server.store.schema import (
    ID,
    AnyText,
    entity,
    jobs,
    link,
    metadata,
    required,
    variants,
)

catalogues = entity(
    "catalogues",
    required("name", Text, unique=True),
    required("description", AnyText, default=""),
    required("item_count", BigInteger, default=0),
    required("head_count", BigInteger, default=0),
    required("pair_count", BigInteger, default=0),
    # Of the last click log.
    Column("clicks_digest", LargeBinary),
)

items = Table(
    "items",
    metadata,
    Column("id", ID, primary_key=True),
    link("catalogue_id", catalogues, owned=True),
    # The shop's own id.
    required("key", Text),
    required("title", Text),
    required("category", Text),
    # Of the title, the category and the image.
    required("digest", LargeBinary),
    UniqueConstraint("catalogue_id", "key"),
    Index("ix_items_catalogue_id_id", "catalogue_id", "id"),
    sqlite_autoincrement=True,
)

# Apart, so that a lookup reads no page of an image.
item_images = Table(
    "item_images",
    metadata,
    link("item_id", items, owned=True, primary_key=True),
    required("data", LargeBinary),
)

item_clicks = Table(
    "item_clicks",
    metadata,
    link("item_id", items, owned=True, primary_key=True),
    Column("query", Text, primary_key=True),
    required("clicks", Double),
    required("conversions", Double),
    sqlite_with_rowid=False,
)

catalogue_variants = Table(
    "catalogue_variants",
    metadata,
    link("variant_id", variants, owned=True, primary_key=True),
    link("catalogue_id", catalogues, index=True),
    # A QueryArm, for a variant that a training made. Only those serve under the catalogue's name.
    Column("trained_arm", Integer),
    required("is_precomputed", Boolean, default=False),
)

suggestions = Table(
    "suggestions",
    metadata,
    link("item_id", items, owned=True, primary_key=True),
    link("variant_id", variants, owned=True, primary_key=True),
    # The item's, when these were made. Under any other they are not served.
    required("digest", LargeBinary),
    # An ItemQueries message.
    required("queries", LargeBinary),
    required("has_failed", Integer),
    sqlite_with_rowid=False,
)

# Beside it, the job's row in `trainings` is that of its current stage.
query_trainings = Table(
    "query_trainings",
    metadata,
    link("job_id", jobs, owned=True, primary_key=True),
    # A QueryTrainingPlan message.
    required("plan", LargeBinary),
)
