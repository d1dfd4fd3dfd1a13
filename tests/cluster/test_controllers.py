"""Controllers on a cluster whose gateway, worker and Triton share no folder."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from steerline import Client
from tests.cluster.programs import Redis, serving_workers, working
from tests.cluster.triton import serving_triton
from tests.server.controllers import ROWS, in_several_pieces
from tests.server.gateway import serving, wait_until


@pytest.fixture(scope="module")
def redis():
    with Redis() as running:
        yield running


@pytest.fixture(scope="module")
def cluster(redis, tiny_models, tmp_path_factory):
    folder = tmp_path_factory.mktemp
    with ExitStack() as stack:
        engine = f"--model={tiny_models['gpt2']}", f"--controller-cache={folder('triton')}"
        triton = stack.enter_context(serving_triton(*engine))
        own = f"--triton={triton.address}", f"--controller-cache={folder('worker')}"
        stack.enter_context(working(redis.url, *own))
        served = stack.enter_context(serving(f"--broker={redis.url}", f"--home={folder('home')}"))
        client = stack.enter_context(Client(served.address))
        wait_until(lambda: serving_workers(client))
        yield client


def test_a_file_reaches_the_engine_once_for_many_requests(cluster, redis, trained, tmp_path):
    file = in_several_pieces(trained["prefixes"], tmp_path / "file")
    cluster.controllers.import_file("large", file)

    def ask(_):
        methods = ["greedy", "prefix:controller=large,label=sky"]
        return tuple(cluster.generate("The cat", methods=methods, max_tokens=6).controllers)

    def received():
        return redis.client().info("stats")["total_net_input_bytes"]

    before = received()
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(ask, range(8))) == {("large@1",)}
    assert 1 < (received() - before) / file.stat().st_size < 2


def test_a_worker_trains_and_scores(cluster):
    job = cluster.controllers.train("pplm", "topics", ROWS, steps=4)
    made = cluster.controllers.wait_for_training(job.name)
    assert (made.version, list(made.card.labels)) == (1, ["law", "pets", "sky"])
    (found,) = cluster.controllers.classify("topics", ["a distant moon"])
    results = cluster.evaluator.score(["a distant moon"], ["attribute:controller=topics,label=sky"])
    assert results["attribute_probability"].value == pytest.approx(found["sky"])
