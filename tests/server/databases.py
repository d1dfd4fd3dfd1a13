"""Empty databases of both kinds. The tests start a PostgreSQL of their own, on a unix socket."""

import os
import shutil
import subprocess
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

import psycopg
import pytest

from scripts.cluster import postgres_programs

KINDS = ["sqlite", "postgresql"]


class Postgres:
    def __init__(self, programs: Path, folder: str) -> None:
        self._programs = programs
        self._folder = folder
        # PostgreSQL refuses to run as root.
        self._user = "nobody" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(folder, self._user)
        options = "--username=test", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"
        self._run("initdb", *options)

    def start(self, more_options: str = "") -> None:
        options = f"-c listen_addresses='' -c unix_socket_directories={self._folder} -c fsync=off"
        self._run("pg_ctl", "start", "--wait", "--log=log", "-o", f"{options} {more_options}")

    def stop(self) -> None:
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    def create_database(self) -> str:
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url(name)

    @contextmanager
    def secured(self, port: int, password: str, certificate: Path, key: Path) -> Iterator[str]:
        """Yields a database behind TLS and a password. Meanwhile, no other can be reached."""
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE USER {name} PASSWORD '{password}'")
            connection.execute(f"CREATE DATABASE {name} OWNER {name}")
        rules = Path(self._folder, "rules")
        rules.write_text("hostssl all all 127.0.0.1/32 scram-sha-256\n")
        for file, copy in ((certificate, "server.crt"), (key, "server.key")):
            shutil.chown(
                shutil.copy(file, Path(self._folder, "data", copy)), self._user or os.getuid()
            )
        self.stop()
        self.start(f"-c listen_addresses=127.0.0.1 -p {port} -c ssl=on -c hba_file={rules}")
        try:
            login, query = f"{name}:{quote(password, safe='')}", "sslmode=verify-full&sslrootcert"
            yield f"postgresql://{login}@127.0.0.1:{port}/{name}?{query}={certificate}"
        finally:
            self.stop()
            self.start()

    def _url(self, name: str) -> str:
        return f"postgresql://test:secret@/{name}?host={self._folder}"

    def _run(self, program: str, *arguments: str) -> None:
        command = [self._programs / program, "--pgdata=data", *arguments]
        subprocess.run(
            command, cwd=self._folder, user=self._user, check=True, stdout=subprocess.DEVNULL
        )


@pytest.fixture(scope="session")
def postgres() -> Iterator[Postgres]:
    if not (programs := postgres_programs()):
        (pytest.fail if os.getenv("CI") else pytest.skip)("PostgreSQL's initdb is not installed")
    with tempfile.TemporaryDirectory(prefix="steerline-pg-") as folder:
        server = Postgres(programs, folder)
        server.start()
        try:
            yield server
        finally:
            server.stop()


def empty_database(request, tmp_path_factory) -> str:
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path_factory.mktemp('store')}/test.db"
    return request.getfixturevalue("postgres").create_database()


database = pytest.fixture(params=KINDS, name="database")(empty_database)
shared_database = pytest.fixture(params=KINDS, scope="session", name="shared_database")(
    empty_database
)
