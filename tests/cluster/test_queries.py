"""A shop's four arms, trained and served by a worker that shares no folder with its gateway."""

import json
import re
import runpy
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import pytest
from playwright.sync_api import expect
from starlette.testclient import TestClient

from examples.demo import experiment
from steerline import Client
from steerline.query_arms import arm_name
from steerline.v1 import query_service_pb2 as api
from steerline.v1.jobs_pb2 import JOB_STATE_CANCELLED
from steerline.v1.queries_pb2 import CatalogueItem
from tests import tiny_queries
from tests.cluster.programs import Redis, serving_workers, starting_worker
from tests.dashboard.site import AWKWARD, dashboard
from tests.dashboard.widgets import row
from tests.server.controllers import TRAINING_SECONDS
from tests.server.evaluator import outputs_of, progress
from tests.server.gateway import error_line, serving, steerline, wait_until

ITEMS = tiny_queries.items()
OWN, NEAR, EXTRACTIVE, GENERATED = ARMS = [
    f"shop-{arm}-1" for arm in ("item2query", "item2item2query", "extractive", "generated")
]
HEAD, TAIL = "acme-red-steel-mug", "nova-red-steel-mug"


@pytest.fixture(scope="module")
def client(postgres, tiny_models, tmp_path_factory):
    root = tmp_path_factory.mktemp("shop")
    bases = {
        "text": tiny_queries.encoder(root / "text"),
        "eye": tiny_queries.image_encoder(root / "eye"),
    }
    scorers = {name: {"kind": "sentence_encoder", "path": path} for name, path in bases.items()}
    own = f"--model={tiny_models['bart']}", f"--scorers={json.dumps(scorers)}"
    with ExitStack() as stack:
        redis = stack.enter_context(Redis())
        stack.enter_context(
            starting_worker(redis.url, *own, f"--controller-cache={root / 'worker'}")
        )
        database = postgres.create_database()
        served = stack.enter_context(serving(f"--broker={redis.url}", STEERLINE_DATABASE=database))
        client = stack.enter_context(Client(served.address))
        tagger = Path(tiny_queries.tagger(bases["text"], root))
        wait_until(lambda: serving_workers(client), TRAINING_SECONDS, 0.1)
        client.controllers.import_file("tagger", tagger)
        bare = [
            {"id": i.id, "title": i.title, "category": i.category, "image": i.image or None}
            for i in ITEMS
        ]
        client.queries.import_items("shop", bare)
        log = [
            {"item_id": i.id, "query": c.query, "clicks": c.clicks} for i in ITEMS for c in i.clicks
        ]
        client.queries.import_clicks("shop", log)
        models = {"model": str(tiny_models["bart"]), "value_model": "text", "image_model": "eye"}
        job = client.queries.train("shop", tagger="tagger", steps=2, value_steps=2, **models)
        done = client.evaluator.wait_for_job(job.name)
        assert [(a, b) for a, b, _ in progress(done)] == [
            (n, n) for n in (len(ITEMS), 100, 2, 2, 4)
        ]
        yield client


def precomputed(client, *variants):
    job = client.queries.precompute("shop", variants)
    return progress(client.evaluator.wait_for_job(job.name))


def best(client, item_id, variant):
    reply = client.queries.suggest(item_id=item_id, variant=variant, wait=True)
    return reply.queries[0].text, reply.fallback_reason


def test_a_training_makes_four_variants_on_one_snapshot(client):
    own = client.queries.get("shop").variants
    assert [each.variant.name for each in own if each.serving] == ARMS[::-1]
    made = own[0].variant.queries
    names = "shop-index@1", "tagger@1", "shop-writer@1", "shop-value@1"
    assert (made.index, made.tagger, made.writer, made.value) == names
    assert best(client, HEAD, OWN) == ("red mug", 0)
    assert best(client, TAIL, OWN) == ("nova red steel mug", api.FALLBACK_REASON_NO_QUERY)
    assert best(client, TAIL, NEAR) == ("red mug", 0)
    pictured = CatalogueItem(title="Mug Bowl Red Blue", image=tiny_queries.drawn("Mug", "Blue"))
    assert client.queries.suggest(pictured, variant=NEAR).queries[0].text.startswith("blue")


def test_a_backfill_resumes_and_redoes_only_what_changed(client):
    job = client.queries.precompute("shop", [EXTRACTIVE, NEAR])
    if client.evaluator.cancel_job(job.name).state == JOB_STATE_CANCELLED:
        client.evaluator.resume_job(job.name)
    client.evaluator.wait_for_job(job.name)
    stored = client.queries.list_items("shop", variant=EXTRACTIVE)
    assert all(each.stored.queries for each in stored)
    assert precomputed(client, EXTRACTIVE, NEAR) == [(0, 0, 0)] * 2

    changed = {"id": "nova-blue-oak-bowl", "title": "Nova Green Oak Bowl", "category": "Kitchen"}
    damaged = {"id": "damaged", "title": "Nova Mug", "image": tiny_queries.drawn("Mug", "Red")[:40]}
    client.queries.import_items("shop", [changed, damaged])
    assert precomputed(client, EXTRACTIVE, NEAR) == [(2, 2, 1), (2, 2, 0)]
    (failed,) = client.queries.list_items("shop", variant=NEAR, failed_only=True)
    assert (failed.item.id, "image" in failed.stored.error) == ("damaged", True)
    assert best(client, changed["id"], EXTRACTIVE) == ("green bowl", 0)


def test_a_changed_item_falls_back_at_once_and_is_then_made_anew(client):
    def look_up():
        return client.queries.suggest(item_id="fresh", catalogue="shop")

    for title in ("Zenith Red Oak Chair", "Zenith Blue Steel Table"):
        client.queries.import_items("shop", [{"id": "fresh", "title": title}])
        first = look_up()
        assert (first.queries[0].text, first.variant) == (title.lower(), GENERATED)
        assert first.fallback_reason == api.FALLBACK_REASON_PENDING
        wait_until(
            lambda: look_up().fallback_reason != api.FALLBACK_REASON_PENDING, TRAINING_SECONDS, 0.1
        )
        stored, on_the_spot = look_up(), client.queries.suggest(title, catalogue="shop")
        assert [q.text for q in stored.queries] == [q.text for q in on_the_spot.queries]


def test_a_crowd_of_titles_does_not_overflow_the_engines_queue(client):
    ask = partial(client.queries.suggest, "Acme Red Steel Mug", variant=GENERATED)
    with ThreadPoolExecutor(crowd := 100) as pool:
        assert all(reply.queries for reply in pool.map(lambda _: ask(), range(crowd)))


def test_a_switched_off_arm_shows_the_controls_queries_as_a_fallback(client):
    arms = [
        {"name": "own", "variant": OWN},
        {"name": "other", "variant": EXTRACTIVE, "weight": 1e9},
    ]
    client.experiments.create("box", {"arms": arms, "salt": "fixed"})
    asking = {"item_id": HEAD, "experiment": "box", "user_id": "ann", "wait": True}
    assert client.queries.suggest(**asking).variant == EXTRACTIVE
    client.experiments.switch_arm("box", "other", on=False)
    reply = client.queries.suggest(**asking)
    assert (reply.variant, reply.fallback_reason) == (OWN, api.FALLBACK_REASON_ARM_OFF)
    assert (reply.impression.arm, reply.impression.fallback) == ("other", True)


def test_generators_are_compared_in_a_run_and_rated_in_a_study(client):
    prompts = [
        {"id": HEAD, "prompt": "Acme Red Steel Mug", "references": "red mug"},
        {
            "id": "acme-red-oak-mug",
            "prompt": "Nova Blue Oak Chair",
            "target_label": "product, brand",
        },
        {"id": "bad", "prompt": "Nova Mug", "target_label": "flavour"},
    ]
    client.evaluator.create_prompt_set("titles", prompts)
    client.evaluator.create_run("titles", [OWN, EXTRACTIVE, GENERATED], ["answered"], name="arms")
    run = client.evaluator.wait_for_run("arms")
    assert progress(run.job)[0] == (9, 9, 2)
    texts = {
        (key, variant): text for key, variant, *_, text in outputs_of(client.evaluator, "arms")
    }
    assert (texts[HEAD, OWN], texts["acme-red-oak-mug", OWN]) == ("red mug", "")
    assert texts["acme-red-oak-mug", EXTRACTIVE] == "chair nova"
    study = client.studies.create("arms", "arms", ["fluency"])
    assert list(study.design.variants) == [OWN, EXTRACTIVE, GENERATED]


def test_the_page_shows_the_demos_clicks_by_arm_and_every_arm_for_an_item(
    client, browser, monkeypatch
):
    monkeypatch.setattr(experiment, "USERS", 2000)
    precomputed(client, OWN)
    own = (each.variant for each in client.queries.get("shop").variants)
    experiment.add_experiment(client, "shop", {arm_name(v.queries.arm): v.name for v in own})
    segments = client.experiments.analyze(experiment.NAME).segments
    assert [segment.arms[0].coverage for segment in segments] == [1, 0]
    client.queries.import_items("shop", [{"id": "odd", "title": AWKWARD}])
    with dashboard("--address", client.address) as (url, _):
        page = browser.new_page(viewport={"width": 1280, "height": 1400})
        page.goto(f"{url}/queries?catalogue=shop&search={TAIL}")
        expect(page.get_by_text("simulated", exact=True)).to_be_visible()
        expect(page.get_by_test_id("stVegaLiteChart").locator(".mark-rect path")).to_have_count(8)
        page.get_by_role("link", name="Nova Red Steel Mug").click()
        cards = page.locator(".sl-texts section")
        expect(cards).to_contain_text(["fallback", "red mug", "red mug", "generated"])
        page.goto(f"{url}/queries?catalogue=shop&search=odd")
        expect(row(page, "Items", AWKWARD)).to_contain_text("not made yet")
        page.close()


def test_the_example_backend_reports_what_it_shows_and_what_is_clicked(client, monkeypatch):
    arms = [{"name": variant, "variant": variant} for variant in ARMS]
    client.experiments.create("search-box", {"arms": arms, "segments": ["head", "tail"]})
    monkeypatch.setenv("STEERLINE_ADDRESS", client.address)
    monkeypatch.setenv("SHOP_BUDGET_SECONDS", "30")
    file = Path(experiment.__file__).parents[1] / "shop.py"
    site = TestClient(runpy.run_path(str(file))["app"])
    pages = [site.get(f"/products/{HEAD}").text for _ in range(2)]
    link, query = re.search(r'href="(.*)">(.*)</a>', pages[0]).groups()
    for _ in range(2):
        assert query in site.get(link.replace("&amp;", "&")).text
    sums = [arm.sums for arm in client.experiments.analyze("search-box").segments[0].arms]
    assert max((each.users, each.impressions, each.clicks) for each in sums) == (1, 2, 1)


def test_the_commands_suggest_import_and_export(client, tmp_path):
    def queries(*arguments):
        return steerline("queries", *arguments, "--address", client.address)

    assert queries("suggest", "--item", HEAD, "--variant", OWN).stdout.startswith("red mug\n")
    assert "has no item" in error_line(queries("suggest", "--item", "sku", "--catalogue", "shop"))
    (file := tmp_path / "more.csv").write_text("sku;name\nnew;=Nova Green Mug\nnameless;\n")
    columns = "--column=id=sku", "--column=title=name", "--json"
    result = queries("suggest", "--input", file, "--variant", EXTRACTIVE, *columns)
    good, bad = map(json.loads, result.stdout.splitlines())
    assert (good["id"], good["queries"][0]["text"]) == ("new", "green mug")
    assert (result.returncode, bad["error"]["message"]) == (1, "title is empty")
    result = queries("import", "shop", file, *columns)
    assert (result.returncode, json.loads(result.stdout)["added"]) == (1, 1)
    assert "1 of 2 rows were left out; line 3: title is empty" in result.stderr
    assert queries("precompute", "shop", "--variant", EXTRACTIVE).returncode == 0
    last = queries("export", EXTRACTIVE, "--format=csv").stdout.splitlines()[-1]
    assert last.startswith('"new","\'=Nova Green Mug","","tail","green mug"')
    file.write_text("item_id,query,count\nnew,green mug,40\n")
    assert "a row is one click" in queries("import-clicks", "shop", file, "--add").stderr
