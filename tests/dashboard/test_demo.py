"""The demo's shop on the models that ship: its pages, its commands, and the example backend."""

import json
import re
import runpy
from pathlib import Path

import pytest
from playwright.sync_api import expect
from starlette.testclient import TestClient

from examples.demo import experiment, shop
from steerline import Client
from tests.dashboard.site import AWKWARD, dashboard
from tests.dashboard.widgets import row
from tests.server.gateway import error_line, serving, steerline

ONLINE = {"HF_HUB_OFFLINE": "0"}
TAIL = "Oakfield Tan Leather Crossbody Bag for Women"


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    home = f"--home={tmp_path_factory.mktemp('demo')}"
    with (
        serving(f"--model={shop.writer_base()}", home, "--log-level=warning", **ONLINE) as gateway,
        Client(gateway.address) as client,
    ):
        experiment.add_experiment(client, shop.NAME, shop.add_shop(client))
        yield client


def test_only_the_arms_that_read_titles_cover_the_long_tail(demo):
    analysis = demo.experiments.analyze(experiment.NAME)
    head, tail = ({arm.arm: arm.coverage for arm in each.arms} for each in analysis.segments)
    assert analysis.simulated
    assert (head["item2query"], tail["item2query"]) == (1, 0)
    assert min(tail["extractive"], tail["generated"]) > 0.9


def test_the_page_shows_clicks_by_arm_and_every_arm_for_an_item(demo, browser):
    demo.queries.import_items(shop.NAME, [{"id": "odd", "title": AWKWARD}])
    with dashboard("--address", demo.address) as (url, _):
        page = browser.new_page(viewport={"width": 1280, "height": 1400})
        page.goto(f"{url}/queries?catalogue={shop.NAME}")
        expect(page.get_by_text("are made up")).to_be_visible()
        expect(page.get_by_text("simulated", exact=True)).to_be_visible()
        expect(page.get_by_test_id("stVegaLiteChart").locator(".mark-rect path")).to_have_count(8)
        page.get_by_role("link", name=TAIL).click()
        cards = page.locator(".sl-texts section")
        expect(cards).to_contain_text(["fallback", "item2item2query", "bag", "bag"])
        page.goto(f"{url}/queries?catalogue={shop.NAME}&search=odd")
        expect(row(page, "Items", AWKWARD)).to_contain_text("not made yet")
        page.close()


def test_the_example_backend_reports_what_it_shows_and_what_is_clicked(demo, monkeypatch):
    design = demo.experiments.get(experiment.NAME).phases[0].design
    demo.experiments.create("search-box", design)
    monkeypatch.setenv("STEERLINE_ADDRESS", demo.address)
    monkeypatch.setenv("SHOP_BUDGET_SECONDS", "30")
    file = Path(shop.FILES).with_name("shop.py")
    site = TestClient(runpy.run_path(str(file))["app"])
    pages = [site.get("/products/sku-001").text for _ in range(2)]
    link, query = re.search(r'href="(.*)">(.*)</a>', pages[0]).groups()
    for _ in range(2):
        assert query in site.get(link.replace("&amp;", "&")).text
    sums = [arm.sums for arm in demo.experiments.analyze("search-box").segments[0].arms]
    assert max((each.users, each.impressions, each.clicks) for each in sums) == (1, 2, 1)
    assert len(file.read_text().splitlines()) < 60


def test_the_commands_look_up_import_and_export(demo, tmp_path):
    def queries(*arguments):
        return steerline("queries", *arguments, "--address", demo.address)

    asked = "--catalogue", shop.NAME, "--arm", "item2query"
    assert queries("suggest", "--item", "sku-011", *asked).stdout.startswith("cast iron skillet\n")
    assert "has no item" in error_line(queries("suggest", "--item", "sku", *asked))
    (file := tmp_path / "more.csv").write_text("sku;name\nsku-001;=Green Canvas Bag\nnameless;\n")
    result = queries("import", shop.NAME, file, "--column=id=sku", "--column=title=name", "--json")
    assert (result.returncode, json.loads(result.stdout)["changed"]) == (1, 1)
    assert "1 of 2 rows were left out; line 3: title is empty" in result.stderr
    variant = f"{shop.NAME}-generated-1"
    assert queries("precompute", shop.NAME, "--variant", variant).returncode == 0
    first = queries("export", variant, "--format=csv").stdout.splitlines()[1]
    assert re.match('"sku-001","\'=Green Canvas Bag","","head","[a-z ]*bag"', first)


def test_a_fresh_install_suggests_queries_for_a_table(tmp_path):
    titles = [TAIL, "", "纯棉白色短袖T恤女夏季新款"]
    (file := tmp_path / "items.jsonl").write_text(
        "\n".join(json.dumps({"title": t}) for t in titles)
    )
    home = {"STEERLINE_HOME": str(tmp_path / "home")}
    result = steerline("queries", "suggest", "--input", file, "--json", **home, **ONLINE)
    english, empty, chinese = map(json.loads, result.stdout.splitlines())
    assert "bag" in english["queries"][0]["text"]
    assert english["queries"][0]["score"] >= english["queries"][-1]["score"]
    assert (english["fallback"], bool(chinese["queries"])) == (None, True)
    assert (result.returncode, empty["error"]["message"]) == (1, "title is empty")
