"""Brings a database's tables up to this release. Many processes may try at once."""

from contextlib import nullcontext
from pathlib import Path

from sqlalchemy import Connection, Engine, func, inspect, select, text

from steerline.errors import unable
from steerline_server.store.schema import REVISION

VERSION_TABLE = "steerline_version"
_POSTGRES_LOCK = int.from_bytes(b"steerlin")


def migrate(engine: Engine) -> None:
    with engine.connect() as db:
        if _revision(db) == REVISION:
            return
        # Imported only now, since they would slow the start of every command.
        from alembic import command, config, script
        from filelock import FileLock

        is_sqlite = engine.name == "sqlite"
        # SQLite does not wait for its own lock when it changes the journal mode.
        with FileLock(f"{engine.url.database}.lock") if is_sqlite else nullcontext():
            if is_sqlite:
                db.exec_driver_sql("PRAGMA journal_mode = WAL")
                # Altering a table copies it and drops the old one, which must not cascade.
                db.exec_driver_sql("PRAGMA foreign_keys = OFF")
                db.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                db.execute(select(func.pg_advisory_xact_lock(_POSTGRES_LOCK)))
            settings = config.Config(attributes={"connection": db})
            folder = str(Path(__file__).with_name("migrations"))
            settings.set_main_option("script_location", folder.replace("%", "%%"))
            known = [step.revision for step in script.ScriptDirectory(folder).walk_revisions()]
            if (found := _revision(db)) not in (None, *known):
                raise unable(
                    f"the database {engine.url.database} has format {found}, from a newer "
                    f"release; this one reads up to {REVISION}, so upgrade Steerline",
                )
            command.upgrade(settings, "head")
            db.commit()


def _revision(db: Connection) -> str | None:
    if not inspect(db).has_table(VERSION_TABLE):
        return None
    revision: str | None = db.scalar(text(f"SELECT version_num FROM {VERSION_TABLE}"))
    return revision
