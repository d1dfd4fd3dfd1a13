import json
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import text

from steerline_server.store import migrations, schema
from steerline_server.store.database import Store
from steerline_server.store.migrating import VERSION_TABLE
from tests.server.gateway import error_line, steerline


async def in_store(url, work):
    store = Store(url, Path())
    try:
        return await store.write(work)
    finally:
        await store.close()


async def test_the_migrations_make_the_schema(database):
    def differences(db):
        context = MigrationContext.configure(db, opts={"version_table": VERSION_TABLE})
        return compare_metadata(context, schema.metadata)

    assert await in_store(database, differences) == []
    assert ScriptDirectory(migrations.__path__[0]).get_current_head() == schema.REVISION


def test_many_processes_may_be_the_first_to_open_a_database(database):
    def create(name):
        return steerline("variants", "create", name, STEERLINE_DATABASE=database)

    with ThreadPoolExecutor(4) as pool:
        assert [(each.returncode, each.stderr) for each in pool.map(create, "abca")] == [
            (0, "")
        ] * 4
    listing = steerline("variants", "list", "--json", STEERLINE_DATABASE=database)
    assert sorted(variant["name"] for variant in json.loads(listing.stdout)) == ["a", "b", "c"]


async def test_a_newer_releases_database_is_refused(database):
    from_future = text(f"UPDATE {VERSION_TABLE} SET version_num = '9999'")
    await in_store(database, lambda db: db.execute(from_future).close())
    assert "newer release" in error_line(steerline("runs", "list", STEERLINE_DATABASE=database))


def test_the_default_store_is_private_to_its_user_and_uses_a_write_ahead_log(tmp_path):
    steerline("runs", "list", STEERLINE_HOME=f"{tmp_path}/a b?c%")
    file = tmp_path / "a b?c%/steerline.db"
    assert [stat.S_IMODE(path.stat().st_mode) for path in (file.parent, file)] == [0o700, 0o600]
    assert file.read_bytes()[18:20] == b"\2\2"


@pytest.mark.parametrize(
    ("url", "phrase"),
    [
        ("mysql://me:secret@/data", "must be postgresql://"),
        ("me:secret", "must be postgresql://"),
        ("sqlite://", "must be postgresql://"),
        ("postgresql://me:secret@/data?host={}", "cannot use the database data"),
        ("sqlite:///{}/notes", "file is not a database"),
        ("sqlite:///{}/notes/store.db", "cannot use the database"),
    ],
)
def test_a_database_that_cannot_be_used_is_one_line_with_no_password(tmp_path, url, phrase):
    (tmp_path / "notes").write_text("my notes\n" * 100)
    line = error_line(steerline("runs", "list", STEERLINE_DATABASE=url.format(tmp_path)))
    assert (phrase in line, "secret" in line) == (True, False), line
    assert (tmp_path / "notes").read_text() == "my notes\n" * 100
