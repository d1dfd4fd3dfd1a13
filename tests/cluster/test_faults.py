"""Workers, gateways, Redis and PostgreSQL are killed, frozen and restarted under real requests."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import grpc
import psutil
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from steerline import Client
from steerline.v1.cluster_pb2 import Parcel
from steerline.v1.engine_pb2 import Submission
from steerline.v1.workers_pb2 import WORKER_STATE_DRAINING
from steerline_workers.cluster.tasks import Task
from tests.cluster.programs import PLUGINS, Crew, Redis
from tests.server.evaluator import outputs_of, progress, refused
from tests.server.gateway import PATIENCE_SECONDS, running, serving, wait_until, wait_until_idle

LENGTH = {"min_tokens": 200, "max_tokens": 200, "seed": 7}


class Probe:
    """A request that is slow until it is released, and that notes each worker that starts it."""

    def __init__(self, folder: Path, name: str, settings: str = "") -> None:
        self.log, self._gate = folder / name, folder / "gate"
        self.log.touch()
        self.spec = f"probe:log={self.log},gate={self._gate}{settings}"
        self.request = {"prompt": "Hi", "methods": [self.spec], **LENGTH}

    @property
    def workers(self) -> list[int]:
        return list(map(int, self.log.read_text().split()))

    def release(self) -> None:
        self._gate.touch()


@pytest.fixture(scope="module")
def redis():
    with Redis() as server:
        yield server


@pytest.fixture(scope="module")
def front(redis, postgres):
    database = postgres.create_database()
    options = f"--broker={redis.url}", "--job-lease-seconds=3", "--drain-seconds=0"
    with serving(*options, STEERLINE_DATABASE=database) as served:
        yield served


@pytest.fixture(scope="module")
def crew(redis, tiny_models):
    options = "--stream-interval=0", "--drain-seconds=600"
    with Crew(redis.url, f"--model={tiny_models['gpt2']}", *PLUGINS, *options) as workers:
        yield workers


@pytest.fixture
def client(front):
    with Client(front.address) as client:
        yield client


@pytest.fixture
def threads(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        yield pool
        (tmp_path / "gate").touch()


def is_healthy(front) -> bool:
    with grpc.insecure_channel(front.address) as channel:
        return HealthStub(channel).Check(HealthCheckRequest()).status == HealthCheckResponse.SERVING


def begun(client, probe):
    """A stream that has sent some text, and that text."""
    stream = client.stream(**probe.request)
    return stream, "".join(piece.text for piece in next(stream).pieces)


def finished(stream, beginning):
    updates = list(stream)
    text = beginning + "".join(piece.text for update in updates for piece in update.pieces)
    assert text == updates[-1].result.outputs[0].text
    return text


def calm_text(client):
    return client.generate("Hi", **LENGTH).outputs[0].text


def test_a_long_task_runs_once_even_if_it_is_delivered_again(client, crew, redis, tmp_path):
    crew.at_least(2, client)
    probe, twin = Probe(tmp_path, "long"), Probe(tmp_path, "twin")
    with redis.client() as watcher:
        earlier = watcher.keys("steerline:claim:*")
        stream, beginning = begun(client, probe)
        # Celery keeps no copy that a visibility timeout could put back.
        assert not watcher.keys("*unacked*")
        (claim,) = set(watcher.keys("steerline:claim:*")) - set(earlier)
        (queue,) = (q.name for q in client.list_workers().queues if q.kind == "live")
        request = client.build_request("Hi", {"methods": [twin.spec], "max_tokens": 1})
        body = Parcel(data=Submission(request=request).SerializeToString())
        message = Task(claim.split(":")[-1], queue, watcher.get(claim), body).message()
        # Until the other worker has tried to claim it, which nothing else uses this command for.
        watcher.config_resetstat()
        while "cmdstat_exists" not in watcher.info("commandstats"):
            watcher.lpush(queue, message)
            wait_until(lambda: not watcher.llen(queue))
    assert all(client.generate("Hi", max_tokens=1).outputs for _ in range(2))
    assert not twin.workers
    probe.release()
    assert finished(stream, beginning) == calm_text(client)
    assert len(probe.workers) == 1


def test_the_work_of_a_frozen_or_killed_gateway_stops(
    client, front, crew, redis, threads, tmp_path
):
    crew.at_least(2, client)
    with (
        serving("--only=generation", f"--broker={redis.url}") as doomed,
        Client(doomed.address) as caller,
    ):
        stream, _ = begun(client, Probe(tmp_path, "frozen"))
        wait_until(lambda: running(caller) == 1)
        front.process.suspend()
        try:
            wait_until_idle(caller)
            stream.close()
        finally:
            front.process.resume()
        orphan = Probe(tmp_path, "orphan")
        call = threads.submit(caller.generate, **orphan.request)
        wait_until(lambda: orphan.workers and running(client) == 1)
        doomed.process.kill()
        assert call.exception().code == grpc.StatusCode.UNAVAILABLE
    wait_until_idle(client)


def test_a_frozen_workers_request_is_finished_by_another(client, crew, tmp_path):
    workers = crew.at_least(2, client)
    probe = Probe(tmp_path, "frozen")
    stream, beginning = begun(client, probe)
    frozen = workers[probe.workers[0]].process
    frozen.suspend()
    try:
        # The frozen worker's open fetch swallows one of these, and leaves no claim.
        assert all(client.generate("Hi", max_tokens=1).outputs for _ in range(3))
        probe.release()
        assert finished(stream, beginning) == calm_text(client)
    finally:
        frozen.resume()
    assert sorted(probe.workers) == sorted(workers)
    crew.at_least(2, client)


def test_while_redis_is_down_calls_fail_and_then_they_and_a_run_go_on(
    client, front, crew, redis, fresh, tmp_path
):
    crew.at_least(2, client)
    probe, name = Probe(tmp_path, "live"), fresh()
    stream, _ = begun(client, probe)
    run = start_run(client.evaluator, name, Probe(tmp_path, "job"))
    redis.kill()
    try:
        with refused("UNAVAILABLE", "cannot use the broker"):
            list(stream)
        with refused("UNAVAILABLE", "cannot use the broker"):
            calm_text(client)
        wait_until(lambda: not is_healthy(front))
    finally:
        redis.start()
    probe.release()
    crew.at_least(2, client)
    wait_until(lambda: is_healthy(front))
    assert calm_text(client)
    assert_whole(client.evaluator, run)
    wait_until_idle(client)


def test_while_postgresql_is_down_text_is_still_written_and_no_write_is_lost(
    client, crew, postgres, fresh, tmp_path
):
    crew.at_least(2, client)
    probe, name = Probe(tmp_path, "job"), fresh()
    run = start_run(client.evaluator, name, probe)
    postgres.stop()
    try:
        probe.release()
        with refused("UNAVAILABLE", "cannot use the database"):
            client.evaluator.create_prompt_set(fresh(), ["a"])
        # For longer than the gateway remembers that it has no keys.
        assert client.generate("Hi", methods=["pause:seconds=0.6"], min_tokens=2, max_tokens=2)
        assert calm_text(client)
    finally:
        postgres.start()
    assert client.evaluator.get_prompt_set(name).prompt_count == 12
    assert_whole(client.evaluator, run)


def start_run(evaluator, name, probe):
    """Returns once a worker is writing for it."""
    evaluator.create_prompt_set(name, [f"Row {number}" for number in range(12)])
    evaluator.create_variant(name, methods=[probe.spec], min_tokens=120, max_tokens=120)
    run = evaluator.create_run(name, [name], ["length"], name=name)
    wait_until(lambda: probe.workers)
    return run


def assert_whole(evaluator, run):
    assert progress(evaluator.wait_for_run(run.name).job) == [(12, 12, 0), (12, 12, 0), (1, 1, 0)]
    assert len({output[0] for output in outputs_of(evaluator, run.name)}) == 12


def test_another_worker_finishes_a_killed_ones_requests(client, crew, threads, fresh, tmp_path):
    workers = crew.at_least(2, client)
    unsteady = Probe(tmp_path, "unsteady", ",unsteady=true")
    changing, _ = begun(client, unsteady)
    (victim,) = unsteady.workers
    streams, calls = {}, {}
    while not any(probe.workers == [victim] for probe in streams):
        probe = Probe(tmp_path, f"stream{len(streams)}")
        streams[probe] = begun(client, probe)
    while not any(probe.workers == [victim] for probe in calls):
        probe = Probe(tmp_path, f"call{len(calls)}")
        calls[probe] = threads.submit(client.generate, **probe.request)
        wait_until(lambda: probe.workers)  # noqa: B023
    run = start_run(client.evaluator, fresh(), Probe(tmp_path, "job"))
    engines = workers[victim].process.children()
    workers[victim].process.kill()
    workers[victim].process.wait()
    unsteady.release()
    expected = {finished(*stream) for stream in streams.values()}
    assert {call.result().outputs[0].text for call in calls.values()} == expected
    assert expected == {calm_text(client)}
    with refused("UNAVAILABLE", "another text"):
        list(changing)
    assert_whole(client.evaluator, run)
    wait_until(lambda: not any(map(is_running, engines)))


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def test_sigterm_drains_and_a_second_signal_hands_the_rest_over(client, crew, tmp_path):
    workers = crew.at_least(2, client)
    probe = Probe(tmp_path, "drained")
    stream, beginning = begun(client, probe)
    first = workers[probe.workers[0]]
    first.process.terminate()
    wait_until(lambda: WORKER_STATE_DRAINING in [w.state for w in client.list_workers().workers])
    others = Probe(tmp_path, "later")
    later = [client.stream(**others.request) for _ in range(3)]
    assert all(map(next, later))
    assert first.process.pid not in others.workers
    for each in later:
        each.close()
    first.process.send_signal(signal.SIGINT)
    assert first.process.wait(PATIENCE_SECONDS) == 0
    probe.release()
    assert finished(stream, beginning) == calm_text(client)
    assert len(probe.workers) == len(set(probe.workers)) == 2


def test_a_prompt_that_kills_its_engine_fails_alone_in_a_run(client, crew, fresh, tmp_path):
    crew.at_least(2, client)
    evaluator, name, fatal = client.evaluator, fresh(), Probe(tmp_path, "fatal", ",kills=engine")
    evaluator.create_prompt_set(name, ["Hi"])
    evaluator.create_variant(f"{name}-fatal", methods=[fatal.spec])
    evaluator.create_variant(name, max_tokens=2)
    evaluator.create_run(name, [f"{name}-fatal", name], ["length"], name=name)
    assert progress(evaluator.wait_for_run(name).job)[0] == (2, 2, 1)
    (row,) = evaluator.list_run_rows(name)
    assert "died twice" in row.outputs[0].error
    assert len(fatal.workers) == 2


def test_a_request_that_kills_its_worker_is_tried_twice(client, crew, tmp_path):
    workers = crew.at_least(2, client)
    fatal = Probe(tmp_path, "fatal", ",kills=worker")
    with refused("UNAVAILABLE", "died twice"):
        client.generate(**fatal.request)
    for pid in fatal.workers:
        workers[pid].process.wait(PATIENCE_SECONDS)
    assert len(fatal.workers) == len(set(fatal.workers)) == 2
