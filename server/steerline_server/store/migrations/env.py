"""Alembic runs this file. The caller holds the transaction, so an upgrade is whole or absent."""

from alembic import context

from steerline_server.store.migrating import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
