"""A gateway, a worker and the real Triton, with TLS and a token between the last two."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path
from types import SimpleNamespace

import grpc
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub
from tritonclient.grpc import InferenceServerClient
from tritonclient.utils import InferenceServerException

from steerline import Client, Credentials
from steerline.requests import build_request
from steerline.v1.engine_pb2 import EngineCommand
from steerline_workers.hosts.triton import stream
from steerline_workers.hosts.triton.host import TritonHost, TritonLink, check
from tests.cluster.programs import Redis, serving_workers, starting_worker, working
from tests.cluster.telemetry import METRICS, Endpoint, records
from tests.cluster.test_contract import FAMILIES, Contract
from tests.cluster.triton import serving_triton
from tests.server.evaluator import refused
from tests.server.gateway import (
    ENDLESS,
    PATIENCE_SECONDS,
    PLUGIN,
    error_line,
    running,
    self_signed,
    serving,
    steerline,
    wait_until,
    wait_until_idle,
)

TOKEN = "a-token-for-these-tests"
SHORT = {"seed": 1, "min_tokens": 5, "max_tokens": 5}


@pytest.fixture(scope="module")
def cluster(tiny_models, tmp_path_factory):
    """The last two tests leave its gateway with no default model, and stop its Triton."""
    folder = tmp_path_factory.mktemp("triton")
    certificate, key = self_signed(folder)
    secrets = {"STEERLINE_TRITON_TOKEN": TOKEN, "STEERLINE_TRITON_CA_FILE": str(certificate)}
    with ExitStack() as stack:
        log = stack.enter_context((folder / "log").open("a"))
        options = [f"--model={tiny_models[family]}" for family in FAMILIES]
        options += f"--plugin={PLUGIN}", "--stream-interval=0", "--drain-seconds=60"
        tls = f"--tls-certificate={certificate}", f"--tls-key={key}"
        triton = stack.enter_context(serving_triton(*options, *tls, stderr=log, **secrets))
        broker = stack.enter_context(Redis()).url
        options = f"--triton={triton.address}", "--only=generation", METRICS
        worker = stack.enter_context(starting_worker(broker, *options, stderr=log, **secrets))
        options = f"--broker={broker}", "--only=generation"
        gateway = stack.enter_context(serving(*options, stderr=log))
        assert worker.name
        yield SimpleNamespace(
            broker=broker,
            triton=triton,
            worker=worker,
            gateway=gateway,
            log=folder / "log",
            secrets=secrets,
        )


@pytest.fixture
def client(cluster, monkeypatch):
    for name, value in cluster.secrets.items():
        monkeypatch.setenv(name, value)
    wait_until_green(cluster)
    with Client(cluster.gateway.address) as client:
        yield client


def is_green(cluster) -> bool:
    with grpc.insecure_channel(cluster.gateway.address) as channel:
        return HealthStub(channel).Check(HealthCheckRequest()).status == HealthCheckResponse.SERVING


def wait_until_green(cluster) -> None:
    """Long enough for Triton to start again on a busy machine, and seldom enough to let it."""
    worker = Endpoint(cluster.worker.process)
    wait_until(lambda: worker.is_healthy() and is_green(cluster), seconds=180, pause=0.2)


@asynccontextmanager
async def connected(cluster, on_health=lambda _: None):
    host = TritonHost(cluster.triton.address)
    try:
        await host.start(on_health)
        yield host
    finally:
        await host.close()


async def text_from(host, request_id, **options) -> str:
    request = build_request(host.catalogue, "Hi", options)
    updates = [update async for update in host.generate(request_id, request, stream=True)]
    text = updates[-1].result.outputs[0].text
    assert "".join(piece.text for update in updates for piece in update.pieces) == text
    return text


async def until(condition) -> None:
    await asyncio.to_thread(wait_until, condition)


class TestTriton(Contract):
    pass


def test_one_id_crosses_every_hop_and_no_secret_or_prompt_does(cluster, client):
    request_id = client.generate("My private words", **SHORT).request_id

    def hops():
        return {(record["service"], record["code"]) for record in records(cluster.log, request_id)}

    wait_until(lambda: hops() == {("gateway", "OK"), ("worker", "OK"), ("engine", "OK")})
    assert "private words" not in cluster.log.read_text()
    assert TOKEN not in cluster.log.read_text() + " ".join(cluster.triton.server.cmdline())


async def test_a_wrong_token_or_certificate_is_refused_at_once(cluster, client, monkeypatch):
    assert (await check(cluster.triton.address)).models
    for token in ("", TOKEN[:-1]):
        monkeypatch.setenv("STEERLINE_TRITON_TOKEN", token)
        with refused("UNAUTHENTICATED", "STEERLINE_TRITON_TOKEN"):
            async with connected(cluster):
                pass
    monkeypatch.delenv("STEERLINE_TRITON_CA_FILE")
    with refused("FAILED_PRECONDITION", "cannot trust"):
        async with connected(cluster):
            pass


def test_triton_offers_one_loopback_port_and_only_inference_on_it(cluster):
    listening = [c.laddr for c in cluster.triton.server.net_connections() if c.status == "LISTEN"]
    assert [ip.removeprefix("::ffff:") for ip, _ in listening] == ["127.0.0.1"]
    address = cluster.triton.address
    tls = Credentials(ca_file=cluster.secrets["STEERLINE_TRITON_CA_FILE"]).tls(address)
    with InferenceServerClient(address.removeprefix("grpcs://"), creds=tls) as triton:
        assert triton.is_server_live()
        for call in (triton.get_log_settings, triton.get_system_shared_memory_status):
            with pytest.raises(InferenceServerException, match="restricted"):
                call()


def test_the_check_command_runs_an_inference(cluster, tiny_models):
    checked = steerline("check-triton", cluster.triton.address, **cluster.secrets)
    models = ", ".join(tiny_models[family] for family in FAMILIES)
    assert (checked.returncode, checked.stdout) == (0, f"Serving {models}\n")


@pytest.mark.parametrize(
    ("option", "phrase"),
    [("--behind-tls-proxy", "STEERLINE_TRITON_TOKEN"), ("--repository=.", "deploy/triton")],
)
def test_a_bad_start_is_one_line(cluster, option, phrase):
    assert phrase in error_line(steerline("triton", "--listen=127.0.0.1:0", option))


async def test_hosts_share_the_engine_and_each_gets_its_own_text(cluster, client):
    seeds = range(60)
    alone = [client.generate("Hi", max_tokens=8, seed=seed).outputs[0].text for seed in seeds[:6]]
    async with connected(cluster) as one, connected(cluster) as other:
        texts = await asyncio.gather(
            *(text_from((one, other)[n % 2], f"r{n}", max_tokens=8, seed=n % 6) for n in seeds)
        )
    assert texts == alone * 10


async def test_a_command_of_many_inferences_arrives_whole(cluster, client):
    link = TritonLink(cluster.triton.address)
    await link.open()
    # The refusal of an unknown model quotes its name.
    name = "".join(map(str, range(400_000)))
    link.send(EngineCommand(request_id="large", submit={"request": {"model": name}}))
    while not (events := (await link.receive()).events):
        pass
    await link.close()
    assert name in events[0].failure.message


async def test_the_work_of_a_host_that_has_gone_is_stopped(cluster, client):
    async with connected(cluster) as host:
        work = asyncio.create_task(text_from(host, "orphan", **ENDLESS))
        await until(lambda: running(client) == 1)
    with refused("UNAVAILABLE", "engine stopped"):
        await work
    await asyncio.to_thread(wait_until_idle, client)


async def test_a_request_that_moves_to_another_host_runs_only_there(cluster, client):
    async with connected(cluster) as old, connected(cluster) as new:
        first = asyncio.create_task(text_from(old, "moved", **ENDLESS))
        await until(lambda: running(client) == 1)
        assert await text_from(new, "moved", **SHORT)
        with refused("UNAVAILABLE", "taken over"):
            await first
    await asyncio.to_thread(wait_until_idle, client)


async def test_a_triton_that_answers_nothing_is_unhealthy(cluster, client, monkeypatch):
    health = []
    async with connected(cluster, health.append):
        cluster.triton.server.suspend()
        try:
            monkeypatch.setattr(stream, "PROBE_SECONDS", 0.02)
            await until(lambda: False in health)
        finally:
            monkeypatch.setattr(stream, "PROBE_SECONDS", 0.5)
            cluster.triton.server.resume()
        await until(lambda: health[-1])
    await until(lambda: Endpoint(cluster.worker.process).is_healthy() and is_green(cluster))


@pytest.mark.parametrize("victim", ["stub", "server"])
def test_a_killed_triton_fails_its_requests_goes_red_and_comes_back(cluster, client, victim):
    expected = client.generate("Hi", **SHORT).outputs[0].text
    stub, worker = cluster.triton.stub, Endpoint(cluster.worker.process)
    regions = {Path(m.path) for m in stub.memory_maps() if m.path.startswith("/dev/shm/steerline")}
    updates = client.stream("Hi", **ENDLESS)
    next(updates)
    # Or Triton might be back before we had seen it gone.
    cluster.triton.launcher.suspend()
    try:
        getattr(cluster.triton, victim).kill()
        with refused("UNAVAILABLE", ""):
            list(updates)
        wait_until(lambda: not is_green(cluster) and not worker.is_healthy())
    finally:
        cluster.triton.launcher.resume()
    wait_until_green(cluster)
    assert client.generate("Hi", **SHORT).outputs[0].text == expected
    assert regions
    assert not any(region.exists() for region in regions)


def test_no_model_is_the_default_once_workers_have_differed_on_it(cluster, client, tiny_models):
    options = f"--triton={cluster.triton.address}", f"--model={tiny_models['t5']}"
    with working(cluster.broker, *options, "--only=generation", **cluster.secrets) as other:
        wait_until(lambda: other.name in serving_workers(client))
    wait_until(lambda: other.name not in serving_workers(client))
    with refused("FAILED_PRECONDITION", "give the gateway --model"):
        client.generate("Hi")


def test_sigterm_lets_running_requests_finish_and_leaves_nothing(cluster, client, tiny_models):
    family = cluster.triton.launcher.children(recursive=True)
    slow = {"methods": ["pause:seconds=0.1"], "min_tokens": 15, "max_tokens": 15}
    with ThreadPoolExecutor() as pool:
        updates = client.stream("Hi", model=tiny_models["gpt2"], **slow)
        next(updates)
        cluster.triton.launcher.terminate()
        ended = pool.submit(cluster.triton.launcher.wait, PATIENCE_SECONDS)
        assert list(updates)[-1].result.generated_tokens == 15
        assert ended.result() == 0
    wait_until(lambda: all(not p.is_running() or p.status() == "zombie" for p in family))
    failed = steerline("check-triton", cluster.triton.address, **cluster.secrets)
    assert "no Triton answers" in error_line(failed)
