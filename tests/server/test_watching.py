"""What a gateway asks its store and its generator while work goes on. It runs in this process."""

import asyncio

import pytest

from steerline import AsyncClient
from steerline.v1.controllers_pb2 import Controller
from steerline.v1.generation_pb2 import ListModelsResponse
from steerline.v1.queries_pb2 import QueryGenerator
from steerline_server.gateway.server import open_gateway
from steerline_server.queries.making import QueryMaker
from steerline_server.queries.recipes import Recipe
from steerline_server.services import jobs
from tests.server.evaluator import refused
from tests.server.gateway import PATIENCE_SECONDS


async def test_a_watcher_hears_of_its_own_gateways_job_without_polling(tmp_path, monkeypatch):
    monkeypatch.setattr(jobs, "_WATCH_SECONDS", 2 * PATIENCE_SECONDS)
    monkeypatch.setattr("steerline_workers.telemetry.logs.configure", lambda *_: None)
    settings = {"only": "evaluator", "home": tmp_path, "listen": f"unix:{tmp_path}/socket"}
    async with open_gateway(private=True, **settings) as address, AsyncClient(address) as client:
        evaluator = client.evaluator
        await evaluator.create_prompt_set("set", [{"prompt": "a", "references": ["b c"]}])
        await evaluator.create_run("set", ["references"], ["length"], name="run")
        run = await asyncio.wait_for(evaluator.wait_for_run("run"), PATIENCE_SECONDS)
    assert run.results[0].value == pytest.approx(2)


class Listing:
    count = 0

    async def ListModels(self, request):
        self.count += 1
        return ListModelsResponse(models=[{"name": "served", "weights_digest": "ours"}])


async def test_a_writers_model_is_listed_again_only_while_it_is_missing():
    def recipe(digest):
        writer = Controller(card={"base": {"name": "base", "weights_digest": digest}})
        return Recipe(QueryGenerator(), {"writer": writer})

    maker = QueryMaker(None, generator := Listing(), None, None)
    assert [await maker.model_for(recipe("ours")) for _ in range(3)] == ["served"] * 3
    assert generator.count == 1
    with refused("FAILED_PRECONDITION", "--model base"):
        await maker.model_for(recipe("other"))
    assert generator.count == 2
