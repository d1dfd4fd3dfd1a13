"""The tables of controllers, of trainings, and of the files that both keep."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    ForeignKey,
    Integer,
    LargeBinary,
    Table,
    Text,
    UniqueConstraint,
)

from steerline_server.store.schema import ID, entity, jobs, link, metadata, required, variants

blobs = entity(
    "blobs",
    # These two are set once it is whole.
    Column("digest", Text, index=True),
    Column("size_bytes", BigInteger),
    # Whether a row of another table has taken it. One that none takes is swept away.
    required("is_kept", Boolean, default=False),
)

blob_pieces = Table(
    "blob_pieces",
    metadata,
    link("blob_id", blobs, owned=True, primary_key=True),
    Column("start", BigInteger, primary_key=True),
    required("data", LargeBinary),
)

# A row outlives its controllers, so that no version number is used twice.
controller_names = Table(
    "controller_names",
    metadata,
    Column("name", Text, primary_key=True),
    required("last_version", Integer),
)

controllers = entity(
    "controllers",
    required("name", Text),
    required("version", Integer),
    link("blob_id", blobs, index=True),
    # A Controller message.
    required("definition", LargeBinary),
    UniqueConstraint("name", "version"),
)

variant_controllers = Table(
    "variant_controllers",
    metadata,
    link("variant_id", variants, owned=True, primary_key=True),
    link("controller_id", controllers, primary_key=True, index=True),
)

trainings = Table(
    "trainings",
    metadata,
    link("job_id", jobs, owned=True, primary_key=True),
    # ControllerCard messages: what it starts from, and how far it has come.
    required("first_card", LargeBinary),
    required("card", LargeBinary),
    # Both are dropped when the controller is made.
    Column("examples_id", ID, ForeignKey(blobs.c.id)),
    Column("checkpoint_id", ID, ForeignKey(blobs.c.id)),
    required("checkpoint_step", Integer, default=0),
    # As name@version.
    Column("controller", Text),
)
