"""Routing, jobs and listings on a cluster of unlike workers."""

import json
from collections import Counter
from contextlib import ExitStack
from types import SimpleNamespace

import grpc
import pytest
from google.protobuf.descriptor_pool import DescriptorPool
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from steerline import Client
from steerline.v1.generation_pb2_grpc import GenerationServiceStub
from tests.cluster.programs import PLUGINS, PROBE, Redis, serving_workers, starting_worker
from tests.cluster.test_contract import FAMILIES, Contract
from tests.evaluators.scoring import Scoring
from tests.server.evaluator import METRIC_PLUGIN, outputs_of, refused
from tests.server.gateway import (
    ENDLESS,
    serving,
    steerline,
    wait_until,
    wait_until_idle,
    with_long_tokens,
)


@pytest.fixture(scope="module")
def cluster(tiny_models, tmp_path_factory):
    """The gateway starts before any worker, and can import neither torch nor Celery."""
    folder, gpt2 = tmp_path_factory.mktemp("cluster"), f"--model={tiny_models['gpt2']}"
    wordy = str(with_long_tokens(tiny_models["zh"], folder / "wordy"))
    models = [*(tiny_models[family] for family in FAMILIES), wordy]
    (folder / "absent").mkdir()
    for package in ("torch", "transformers", "celery", "kombu", "psutil", "tritonclient"):
        (folder / "absent" / f"{package}.py").write_text("raise ModuleNotFoundError")
    with ExitStack() as stack:
        redis = stack.enter_context(Redis())
        options = f"--broker={redis.url}", f"--home={folder}", f"--metric-plugin={METRIC_PLUGIN}"
        front = stack.enter_context(serving(*options, PYTHONPATH=str(folder / "absent")))
        with Client(front.address) as client:
            with refused("UNAVAILABLE", "no worker serves any model"):
                client.generate("Hi")
            with refused("UNAVAILABLE", "no worker serves score tasks"):
                client.evaluator.score(["a"], ["length"])
            general = starting_worker(
                *(redis.url, *(f"--model={each}" for each in models), *PLUGINS),
                *("--skip-method=pplm", "--stream-interval=0"),
                *("--max-rows=64", "--max-waiting=2", "--job-requests=2"),
            )
            special = starting_worker(
                redis.url, gpt2, f"--plugin={PROBE}", "--method=beam", "--only=generation"
            )
            general, special = map(stack.enter_context, (general, special))
            names = {general.name, special.name}
            wait_until(lambda: serving_workers(client) == names)
        yield SimpleNamespace(
            redis=redis, front=front, options=options, general=general, special=special, wordy=wordy
        )


@pytest.fixture
def client(cluster):
    with Client(cluster.front.address) as client:
        yield client


def test_a_method_goes_to_its_own_pool_and_others_never_do(cluster, client, tmp_path):
    def workers_of(*methods):
        log = tmp_path / "-".join(methods)
        for _ in range(4):
            client.generate("Hi", methods=[*methods, f"probe:log={log}"], max_tokens=1)
        return set(map(int, log.read_text().split()))

    assert workers_of("beam") == {cluster.special.process.pid}
    assert workers_of("greedy") == {cluster.general.process.pid}
    # The pool for beams lacks this plug-in.
    assert workers_of("beam", "pause") == {cluster.general.process.pid}


def test_what_no_worker_serves_is_unavailable_by_name(cluster, client):
    with refused("UNAVAILABLE", "no worker serves the model 'other'; the live workers serve /"):
        client.generate("Hi", model="other")
    with refused("UNAVAILABLE", "with the method pplm"):
        client.generate("Hi", methods=["pplm:topic=space"], model=cluster.wordy)
    with refused("UNAVAILABLE", "with the metric letters"):
        client.evaluator.score(["a"], ["letters:folder=x"])


def test_a_full_queue_refuses_at_once_and_what_is_cancelled_in_it_never_starts(
    cluster, client, tmp_path
):
    def waiting():
        return sum(q.waiting_tasks for q in client.list_workers().queues if q.kind == "batch")

    def start(name):
        methods = [*ENDLESS["methods"], f"probe:log={tmp_path / name}"]
        request = client.build_request("Hi", ENDLESS | {"methods": methods, "priority": "batch"})
        return GenerationServiceStub(channel).Generate.future(request)

    with grpc.insecure_channel(client.address) as channel:
        held = [start("held") for _ in range(2)]
        wait_until((tmp_path / "held").exists)
        wait_until(lambda: sum(w.running_tasks for w in client.list_workers().workers) == 2)
        queued = [start("queued") for _ in range(2)]
        wait_until(lambda: waiting() == 2)
        assert start("refused").code() == grpc.StatusCode.RESOURCE_EXHAUSTED
        assert client.generate("Live traffic has its own queue", max_tokens=1).outputs
        with cluster.redis.client() as watcher:
            claims = set(watcher.keys("steerline:claim:*"))
            for call in queued:
                call.cancel()
            # The gateway has claimed both for nobody.
            wait_until(lambda: len(set(watcher.keys("steerline:claim:*")) - claims) == 2)
        for call in held:
            call.cancel()
        wait_until(lambda: not waiting())
    wait_until_idle(client)
    assert not (tmp_path / "queued").exists()


def test_large_requests_and_replies_pass_and_leave_nothing_behind(cluster, client):
    length = {"min_tokens": 200, "max_tokens": 200}
    assert client.generate("Hi", model=cluster.wordy, n=64, **length).ByteSize() > 4 << 20
    texts = [f"{number} " + "word " * 400 for number in range(2500)]
    assert client.evaluator.score(texts, ["length"])["length"].value == 401
    with cluster.redis.client() as watcher:
        wait_until(lambda: not watcher.keys("steerline:parcel:*"))


def test_a_run_is_the_same_from_any_gateway_and_as_if_embedded(
    cluster, gateway, tiny_models, fresh
):
    name, metrics = fresh(), ["distinct", f"perplexity:model={tiny_models['gpt2']}"]
    with (
        serving(*cluster.options) as second,
        Client(second.address) as starter,
        Client(cluster.front.address) as watcher,
        Client(gateway.address) as embedded,
    ):
        for client, wanted in ((starter, metrics), (embedded, metrics[:1])):
            client.evaluator.create_prompt_set(name, [f"Row {number}" for number in range(10)])
            client.evaluator.create_variant(name, min_tokens=6, max_tokens=6)
            client.evaluator.create_run(name, [name], wanted, name=name)
        second.process.terminate()
        ours, theirs = (client.evaluator.wait_for_run(name) for client in (watcher, embedded))
        assert outputs_of(watcher.evaluator, name) == outputs_of(embedded.evaluator, name)
        texts = ["The cat sat on the mat", "We walked home"]
        found = watcher.evaluator.score(texts, metrics[1:])["perplexity"].value
    assert {r.value for r in theirs.results} < {r.value for r in ours.results}
    # In this process, which has imported torch already.
    scoring = Scoring(scorers={"own": {"kind": "language_model", "path": tiny_models["gpt2"]}})
    assert found == pytest.approx(scoring.values("perplexity:model=own", texts)["perplexity"], 1e-4)
    assert not cluster.front.process.children()


def test_a_worker_with_another_model_under_a_scorers_name_does_not_measure(cluster, tiny_models):
    scorers = json.dumps({"gpt2": {"kind": "language_model", "path": tiny_models["llama"]}})
    options = f"--broker={cluster.redis.url}", f"--scorers={scorers}", "--only=evaluator"
    with (
        serving(*options) as other,
        Client(other.address) as client,
        refused("FAILED_PRECONDITION", "give gateways and workers the same scorers"),
    ):
        client.evaluator.score(["Some text of its own"], ["perplexity:model=gpt2"])


def test_the_command_lists_workers_and_queues(cluster, tiny_models):
    listing = json.loads(
        steerline("workers", f"--address={cluster.front.address}", "--json").stdout
    )
    workers = {worker["name"]: worker for worker in listing["workers"]}
    general, special = workers[cluster.general.name], workers[cluster.special.name]
    assert (special["methods"], general["scores"], listing["cluster"]) == (["beam"], True, True)
    assert "pplm" not in general["methods"]
    assert [model["name"] for model in general["models"]] == [
        *(tiny_models[family] for family in FAMILIES),
        cluster.wordy,
    ]
    kinds = Counter(queue["kind"] for queue in listing["queues"])
    assert (kinds["live"], kinds["batch"], kinds["score"]) == (5, 5, 1)
    table = steerline("workers", f"--address={cluster.front.address}").stdout
    assert f"{cluster.special.name}  serving  local" in table


def test_reflection_knows_a_plug_in_that_came_with_a_worker(cluster):
    with grpc.insecure_channel(cluster.front.address) as channel:
        pool = DescriptorPool(ProtoReflectionDescriptorDatabase(channel))
        assert "kills" in pool.FindMessageTypeByName("steerline.v1.custom.Probe").fields_by_name


class TestCelery(Contract):
    pass
