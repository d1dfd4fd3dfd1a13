"""Passwords and TLS for Redis and PostgreSQL, and a worker's refusals at its start."""

import re

import pytest

from steerline import Client, SteerlineError
from steerline_server.settings import load_settings, load_worker_settings
from steerline_workers.cluster.broker import Broker
from tests.cluster.programs import Redis, free_port, working
from tests.server.evaluator import refused
from tests.server.gateway import error_line, self_signed, serving, steerline

PASSWORD, ENCODED = "hush/@#1", "hush%2F%40%231"


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    return self_signed(tmp_path_factory.mktemp("tls"))


@pytest.fixture(scope="module")
def broker(certificate):
    """Its one user may touch only our keys and channels."""
    user = "--user", "app", "on", f">{PASSWORD}", "~steerline:*", "&steerline:*", "+@all"
    with Redis("--user", "default", "off", *user, tls=certificate) as redis:
        yield f"rediss://app:{ENCODED}@127.0.0.1:{redis.port}/3?ssl_ca_certs={certificate[0]}"


def test_a_cluster_runs_over_tls_and_shows_no_password(broker, certificate, postgres, tmp_path):
    with (
        postgres.secured(free_port(), PASSWORD, *certificate) as database,
        (tmp_path / "log").open("w") as log,
        working(broker, "--only=scoring", "--log-level=debug", stderr=log) as worker,
        serving(STEERLINE_BROKER=broker, STEERLINE_DATABASE=database) as served,
        Client(served.address) as client,
    ):
        assert client.evaluator.create_prompt_set("kept", ["a"]).prompt_count == 1
        assert client.evaluator.score(["private words"], ["length"])["length"].value == 2
        (child,) = worker.process.children()
        shown = " ".join(child.cmdline()) + str(client.list_workers())
        line = error_line(
            steerline("runs", "list", STEERLINE_DATABASE=database.replace("hush", "x"))
        )
        assert "password authentication failed" in line
    shown += line + (tmp_path / "log").read_text()
    assert "Task ended" in shown
    assert "hush" not in shown and "private" not in shown


@pytest.mark.parametrize(
    ("command", "old", "new", "phrase"),
    [
        ("worker", "app:hush", "app:hush2", "invalid username-password"),
        ("serve", r"\?.*", "", "certificate verify failed"),
        ("worker", "127.0.0.1", "localhost", "mismatch"),
    ],
)
def test_a_broker_that_cannot_be_used_or_trusted_is_one_line(broker, command, old, new, phrase):
    variables = {"STEERLINE_BROKER": re.sub(old, new, broker), "STEERLINE_LISTEN": "127.0.0.1:0"}
    line = error_line(steerline(command, "--model=/no/such/model", **variables))
    assert phrase in line and "hush" not in line


@pytest.mark.parametrize(
    "url",
    [
        "amqp://me:hush@host",
        "redis://host?password=hush",
        "redis://:hush/1@host",
        "redis://me:1/hush@host",
        "redis://me:1#hush@host",
        "rediss://host?ssl_cert_reqs=none&password=hush",
        "rediss://host?ssl_ca_certs=/no/hush",
    ],
)
def test_a_bad_url_is_refused_and_not_repeated(url):
    with pytest.raises(SteerlineError, match=r"^broker: ") as raised:
        Broker(url)
    assert "hush" not in raised.value.message


def test_an_option_that_would_do_nothing_is_refused():
    with refused("INVALID_ARGUMENT", "max_rows: has no effect with a broker"):
        load_settings(broker="redis://host", max_rows=8)
    with refused("INVALID_ARGUMENT", "plugins: has no effect with --triton"):
        load_worker_settings(triton="host:1", plugins=["a.py"])
    with refused("INVALID_ARGUMENT", "methods: has no effect with --only scoring"):
        load_worker_settings(only="scoring", methods=["beam"])
    assert "broker: is needed" in error_line(steerline("worker"))
