"""What two gateways share through Redis and PostgreSQL, and what each tells its operator."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from types import SimpleNamespace

import pytest

from steerline import Client, Credentials, SteerlineError
from steerline.v1.cluster_pb2 import Parcel
from steerline_workers.cluster.tasks import Task
from tests.cluster.programs import PLUGINS, Redis, serving_workers, starting_worker
from tests.cluster.telemetry import METRICS, Endpoint, records
from tests.server.evaluator import refused
from tests.server.gateway import (
    ENDLESS,
    PATIENCE_SECONDS,
    running,
    serving,
    steerline,
    wait_until,
    wait_until_idle,
)
from tests.server.studies import first_key


@pytest.fixture(scope="module")
def cluster(postgres, tiny_models, tmp_path_factory):
    """The last test stops its worker."""
    path, database = tmp_path_factory.mktemp("gateways") / "log", postgres.create_database()
    with ExitStack() as stack:
        log = stack.enter_context(path.open("a"))
        redis = stack.enter_context(Redis())
        broker = redis.url
        options = f"--model={tiny_models['gpt2']}", *PLUGINS, "--only=generation", METRICS
        options += ("--drain-seconds=600",)
        worker = stack.enter_context(starting_worker(broker, *options, stderr=log))
        key = first_key(database)

        def start():
            variables = {"STEERLINE_BROKER": broker, "STEERLINE_DATABASE": database}
            return serving("--only=generation", METRICS, stderr=log, **variables)

        gateways = [stack.enter_context(start()) for _ in range(2)]
        admins = [stack.enter_context(Client(g.address, Credentials(key))) for g in gateways]
        names = {worker.name}
        wait_until(lambda: all(serving_workers(admin) == names for admin in admins))
        yield SimpleNamespace(
            redis=redis,
            gateways=gateways,
            admins=admins,
            key=key,
            worker=worker,
            log=path,
            start=start,
        )


@contextmanager
def callers(cluster, owner, **limits):
    """A new key, and a client with it for each gateway."""
    key = cluster.admins[0].access.create_key(owner, "caller", **limits)
    one, other = (Client(g.address, Credentials(key.secret)) for g in cluster.gateways)
    with one, other:
        yield key, one, other


def is_served(client) -> bool:
    with suppress(SteerlineError):
        return bool(client.list_models())
    return False


def test_twins_on_two_gateways_run_once_and_get_one_result(cluster, tmp_path):
    starts, gate = tmp_path / "starts", tmp_path / "gate"
    request = {"methods": [f"probe:log={starts},gate={gate}"], "min_tokens": 200, "max_tokens": 200}
    with ThreadPoolExecutor() as pool:
        twins = [
            pool.submit(client.generate, "Hi", idempotency_key="twins", **request)
            for client in cluster.admins * 2
        ]
        wait_until(lambda: running(cluster.admins[0]) == 1)
        gate.touch()
        first, *others = (twin.result() for twin in twins)
    assert others == [first] * 3
    assert len(starts.read_text().split()) == 1
    with refused("INVALID_ARGUMENT", "was used for another request"):
        cluster.admins[1].generate("Ho", idempotency_key="twins", **request)


def test_an_idempotency_key_belongs_to_an_owner_and_outlasts_their_api_key(cluster, fresh):
    owner, replies = fresh(), []
    for name in (owner, owner, fresh()):
        with callers(cluster, name) as (_, client, _):
            replies.append(client.generate("Hi", max_tokens=2, idempotency_key="mine").request_id)
    assert replies[0] == replies[1] != replies[2]


def test_a_rate_holds_across_gateways_and_for_its_key_alone(cluster, fresh):
    with callers(cluster, fresh(), calls_per_minute=2) as (key, one, other):
        one.generate("Hi", max_tokens=1)
        other.list_models()
        for client in (one, other):
            with pytest.raises(SteerlineError, match="limited to 2 a minute") as raised:
                client.generate("Hi", max_tokens=1)
            assert raised.value.code.name == "RESOURCE_EXHAUSTED"
            assert 0 < raised.value.retry_seconds <= 30
        assert is_served(cluster.admins[0])
        cluster.admins[0].access.limit_key(key.name, calls_per_minute=0)
        wait_until(lambda: is_served(other) and is_served(other))


def test_concurrency_holds_across_gateways_until_a_call_ends(cluster, fresh):
    with callers(cluster, fresh(), concurrent_calls=1) as (_, one, other):
        assert all(is_served(client) for client in (one, other) * 5)
        updates = one.stream("Hi", **ENDLESS)
        next(updates)
        with refused("RESOURCE_EXHAUSTED", "limited to 1 at once"):
            other.generate("Hi")
        updates.close()
        wait_until(lambda: is_served(other))
    wait_until_idle(cluster.admins[0])


def test_a_killed_gateway_frees_its_calls_and_its_idempotency_keys(cluster, fresh, tmp_path):
    gate = tmp_path / "gate"
    request = {"methods": [f"probe:gate={gate}"], "min_tokens": 200, "max_tokens": 200}
    request["idempotency_key"] = "orphan"
    with (
        callers(cluster, fresh(), concurrent_calls=1) as (key, _, other),
        cluster.start() as doomed,
        Client(doomed.address, Credentials(key.secret)) as client,
    ):
        wait_until(lambda: is_served(client))
        updates = client.stream("Hi", **request)
        begun = next(updates).pieces[0].text
        doomed.process.kill()
        gate.touch()
        wait_until(lambda: is_served(other))
        assert other.generate("Hi", **request).outputs[0].text.startswith(begun)


def test_a_table_goes_at_its_keys_pace_and_can_be_repeated(cluster, fresh, tmp_path):
    (table := tmp_path / "prompts.csv").write_text("prompt\n" + "Hi\n" * 6)
    address = f"--address={cluster.gateways[0].address}"
    arguments = "keys", "create", fresh(), "--role=caller", "--concurrent-calls=1", "--json"
    key = json.loads(steerline(*arguments, address, STEERLINE_API_KEY=cluster.key).stdout)
    assert (key["concurrent_calls"], key["calls_per_minute"]) == (1, None)
    arguments = "keys", "limit", key["name"], "--calls-per-minute=600", "--json"
    changed = json.loads(steerline(*arguments, address, STEERLINE_API_KEY=cluster.key).stdout)
    assert (changed["concurrent_calls"], changed["calls_per_minute"]) == (1, 600)
    arguments = "generate", f"--input={table}", "--max-tokens=4", "--idempotency-key=table", address
    first, again = (steerline(*arguments, STEERLINE_API_KEY=key["key"]) for _ in range(2))
    assert (first.returncode, first.stdout) == (0, again.stdout)
    assert len({json.loads(line)["request_id"] for line in first.stdout.splitlines()}) == 6


def test_metrics_count_by_model_and_method(cluster, tiny_models):
    client, served = cluster.admins[1], cluster.gateways[1]
    gateway, worker = Endpoint(served.process, served.address), Endpoint(cluster.worker.process)
    request = {"methods": ["beam", "no_repeat_ngram"], "min_tokens": 7, "max_tokens": 7}
    endless = client.stream("Hi", **ENDLESS)
    next(endless)
    reply = client.generate("Hi there", **request)
    assert worker.value("running_requests") == 1
    assert 0 < worker.value("cache_reserved_tokens") < worker.value("cache_tokens")
    endless.close()
    with refused("INVALID_ARGUMENT", "max_tokens"):
        client.generate("Hi", **request | {"max_tokens": 8000})
    with refused("UNAVAILABLE", "made-up"):
        client.generate("Hi", model="made-up")
    for method, kind in [("beam", "search"), ("no_repeat_ngram", "control")]:
        labels = {"model": tiny_models["gpt2"], "method": method, "kind": kind}
        assert gateway.value("requests_total", code="OK", **labels) == 1
        assert gateway.value("requests_total", code="INVALID_ARGUMENT", **labels) == 1
        assert gateway.value("generated_tokens_total", **labels) == 7
        assert gateway.value("prompt_tokens_total", **labels) == reply.prompt_tokens
        names = "queue_seconds_sum", "first_token_seconds_sum", "request_seconds_sum"
        queue, first_token, whole = (gateway.value(name, **labels) for name in names)
        assert 0 < queue < first_token < whole
        assert worker.value("batch_size_sum", **labels) == 2
    wait_until(lambda: gateway.value("requests_total", code="CANCELLED", method="pause") >= 1)
    wait_until(lambda: gateway.value("calls_total", rpc="Generate", code="UNAVAILABLE") == 1)
    assert gateway.value("workers", state="serving") == gateway.value("healthy") == 1
    assert "made-up" not in gateway.text()
    wait_until_idle(client)


def test_a_failure_names_its_line_in_the_log_which_holds_no_prompt_or_key(cluster):
    with pytest.raises(SteerlineError, match="FileNotFoundError") as raised:
        cluster.admins[0].generate("private words", methods=["probe:log=/private-words/log"])
    request_id = raised.value.request_id
    wait_until(lambda: len({each["service"] for each in records(cluster.log, request_id)}) == 3)
    lines = {record["service"]: record for record in records(cluster.log, request_id)}
    assert (lines["gateway"]["code"], lines["gateway"]["owner"]) == ("INTERNAL", "root")
    assert lines["engine"]["exception"].endswith("FileNotFoundError")
    log = cluster.log.read_text()
    assert not any(secret in log for secret in ("private words", "private-words", cluster.key))


def test_what_is_not_a_task_is_dropped_and_neither_holds_a_slot_nor_is_logged(cluster):
    client = cluster.admins[0]
    (queue,) = (q.name for q in client.list_workers().queues if q.kind == "batch")
    task = json.loads(Task("id", queue, "nobody", Parcel()).message())
    changes = [
        {"body": "stray words"},
        {"body": json.dumps([["stray", "words", "", "/w=="], {}, {}])},
        {"headers": {"task": "stray words", "id": "id"}},
        {"headers": task["headers"] | {"compression": "stray words"}},
        {"content-type": "application/x-python-serialize"},
        {"properties": {}},
    ]
    strays = [b"stray words", b"\xff", "[" * 100_000, "1", "{}"]
    strays += [json.dumps(task | change) for change in changes]
    with cluster.redis.client() as intruder:
        intruder.lpush(queue, *strays * 20)
        wait_until(lambda: not intruder.llen(queue))
    assert client.generate("Hi", max_tokens=1, priority="batch").outputs
    assert "stray" not in cluster.log.read_text()


def test_on_sigterm_the_last_worker_turns_health_red_and_finishes_what_it_has(cluster, tmp_path):
    client, served, gate = cluster.admins[0], cluster.gateways[0], tmp_path / "gate"
    updates = client.stream("Hi", methods=[f"probe:gate={gate}"], min_tokens=200, max_tokens=200)
    next(updates)
    cluster.worker.process.terminate()
    gateway = Endpoint(served.process, served.address)
    wait_until(lambda: not gateway.is_healthy())
    with refused("UNAVAILABLE", "each is draining"):
        client.generate("Hi")
    gate.touch()
    assert list(updates)[-1].result.generated_tokens == 200
    assert cluster.worker.process.wait(PATIENCE_SECONDS) == 0
