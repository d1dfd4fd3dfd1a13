"""A controller is watched while it trains, read, and tried in the Playground."""

import json

import pytest
from playwright.sync_api import expect

from tests.dashboard.site import AWKWARD, settled
from tests.dashboard.widgets import choose, close_popover, column, enter, playground, popover, row
from tests.server.gateway import steerline

NAME = "cat-or-rocket"
LABELS = [AWKWARD, "space"]
ROWS = [{"text": f"The {('cat', 'rocket')[n % 2]} {n}", "label": LABELS[n % 2]} for n in range(20)]


@pytest.fixture(scope="module")
def trained(site):
    controllers = site.client.controllers
    job = controllers.train("prefix", NAME, ROWS, steps=4, terms=AWKWARD)
    return controllers.wait_for_training(job.name)


def test_from_a_training_to_a_text_that_its_controller_steers(site, open_page, trained):
    page = open_page("/controllers")
    expect(row(page, "Controllers", NAME)).to_contain_text(AWKWARD)
    expect(page.get_by_role("table", name="Trainings").locator("tbody tr")).to_have_count(1)
    row(page, "Trainings", NAME).get_by_role("link").click()
    page.get_by_role("status").get_by_role("link", name=f"{NAME}@1").click()
    expect(row(page, "Card", "SHA-256")).to_contain_text(trained.digest)
    expect(row(page, "Card", "Terms")).to_contain_text(AWKWARD)
    loss = page.get_by_test_id("stVegaLiteChart").first
    expect(loss.locator(".mark-symbol path")).to_have_count(len(trained.card.curve))

    page.get_by_role("link", name="dexperts").click()
    specs, ours = column(page, 1).locator(".sl-spec"), f'dexperts:controller="{NAME}@1",label='
    expect(specs).to_have_text(["sample:top_p=0.9", ours + json.dumps(AWKWARD)])
    form = popover(page, 1, "Parameters")
    choose(form, "label", "space")
    expect(specs.last).to_have_text(f'{ours}"space"')
    settled(page)
    form.get_by_role("button", name="Add another dexperts").click()
    both = [f'{ours}"space"', f'dexperts:controller="{NAME}",label={json.dumps(AWKWARD)}']
    expect(specs).to_have_text(["sample:top_p=0.9", *both])
    close_popover(page)
    page.wait_for_url(lambda url: url.count("dexperts") == 2)

    page.goto(page.url + "&seed=3&max_tokens=6")
    expect(specs).to_have_text(["sample:top_p=0.9", *both])
    page.get_by_role("button", name="Generate").click()
    expect(column(page, 1)).to_contain_text("seed 3")
    wanted = site.client.generate(
        "The issue focused on", methods=["sample:top_p=0.9", *both], max_tokens=6, seed=3
    )
    assert column(page, 1).locator(".sl-output").text_content() == wanted.outputs[0].text


def test_a_caller_types_a_controller_and_saves_no_variant(site, open_page, trained, fresh):
    key = site.client.access.create_key(fresh(), "caller").secret
    page = open_page(playground(a=f"prefix:controller={NAME},label=space"), key)
    form = popover(page, 0, "Parameters")
    expect(form.get_by_role("textbox", name="controller")).to_have_value(NAME)
    close_popover(page)
    expect(popover(page, 0, "Keep").get_by_role("tab")).to_have_text(["Command", "Python"])
    page.goto("/controllers")
    expect(page.get_by_text("not for the role caller")).to_be_visible()


def test_a_list_of_numbers_may_hold_one_twice(open_page):
    page = open_page(playground(a="cocon:controller=block,content=a,b,c,strength=2,1,2"))
    spec = column(page, 0).locator(".sl-spec").last
    expect(spec).to_contain_text("strength=[2.0,1.0,2.0]")
    enter(popover(page, 0, "Parameters"), "strength", "3, 3, -1")
    expect(spec).to_contain_text("strength=[3.0,3.0,-1.0]")


def test_a_run_shows_which_outputs_fell_back(site, open_page, fresh):
    evaluator, name = site.client.evaluator, fresh()
    evaluator.create_prompt_set(name, ["The cat sat on the mat"])
    evaluator.create_variant(name, methods=["mucoco:most_distance=1e-9,steps=1"], max_tokens=3)
    run = evaluator.wait_for_run(evaluator.create_run(name, [name], ["length"]).name)
    page = open_page(f"/runs?run={run.name}&tab=Outputs")
    expect(page.locator(".sl-row .sl-badge")).to_have_text("fallback")
    shown = steerline(
        "runs", "outputs", run.name, f"--address={site.address}", STEERLINE_API_KEY=site.key
    )
    assert shown.stdout.rstrip().endswith(" (fallback)")
