"""The engineer's day in the Playground, and the analyst's up to ordering ratings."""

import csv
import re
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import expect

from steerline.records import verdict
from tests.dashboard.site import AWKWARD, settled
from tests.dashboard.widgets import (
    choose,
    close_popover,
    column,
    downloaded_rows,
    enter,
    playground,
    popover,
)
from tests.server.gateway import STEERLINE, environment, running, wait_until


def test_an_engineer_tunes_a_method_and_takes_it_away(open_page, site, fresh):
    prompt, name = '-The cat\'s "$HOME"', fresh()
    page = open_page(
        playground(prompt=prompt, max_tokens=8, seed=3, a="greedy", b="sample:top_k=5")
    )
    choose(column(page, 1), "Methods", "require")
    expect(column(page, 1).locator(".sl-spec")).to_have_text(["sample:top_k=5", "require"])
    form = popover(page, 1, "Parameters")
    choose(form, "words", "moon")
    expect(column(page, 1)).to_contain_text('words=["moon"]')
    enter(form, "top_p", "0,5")
    expect(column(page, 1).get_by_role("alert")).to_contain_text("top_p must be a finite number")
    enter(form, "top_p", "7")
    expect(column(page, 1)).to_contain_text("top_p=7")
    close_popover(page)
    page.get_by_role("button", name="Generate").click()
    expect(column(page, 1).get_by_role("alert")).to_contain_text("top_p")
    expect(column(page, 0)).to_contain_text("seed 3")

    enter(popover(page, 1, "Parameters"), "top_p", "")
    specs = ["sample:top_k=5", 'require:words=["moon"]']
    expect(column(page, 1).locator(".sl-spec")).to_have_text(specs)
    page.wait_for_url(lambda url: "top_p" not in url)
    page.reload()
    expect(column(page, 1).locator(".sl-spec")).to_have_text(specs)
    page.get_by_role("button", name="Generate").click()
    expect(column(page, 1)).to_contain_text("seed 3")
    wanted = site.client.generate(prompt, methods=specs, max_tokens=8, seed=3).outputs[0].text
    assert "moon" in wanted
    assert column(page, 1).locator(".sl-output").text_content() == wanted

    keep = popover(page, 1, "Keep")
    keep.get_by_label("Variant name").fill(name)
    keep.get_by_role("button", name="Save variant").click()
    expect(keep.get_by_role("status")).to_contain_text(name)
    assert site.client.evaluator.get_variant(name).method_specs == specs
    variables = environment(STEERLINE_API_KEY=site.key)
    variables["PATH"] = f"{Path(STEERLINE).parent}:{variables['PATH']}"
    for tab, program in (("Command", "sh"), ("Python", sys.executable)):
        keep.get_by_role("tab", name=tab).click()
        code = keep.get_by_role("tabpanel", name=tab).locator("code").text_content()
        ran = subprocess.run([program, "-c", code], env=variables, capture_output=True, check=True)
        assert "moon" in ran.stdout.decode()

    close_popover(page)
    column(page, 1).get_by_role("button", name="Similarity").click()
    tokens = len(site.client.evaluator.compare_tokens(prompt + wanted).tokens)
    expect(page.locator(".mark-rect.role-mark path")).to_have_count(tokens**2)


def test_columns_stream_together_and_stop_ends_their_work(open_page, site):
    # A text cannot end while it lacks a required word.
    slow = ["greedy", "pause:seconds=0.2", "require:words=zebra,boost=0"]
    page = open_page(playground(prompt="The cat", max_tokens=240, a=slow, b=slow))
    page.get_by_role("button", name="Generate").click()
    for index in (0, 1):
        expect(column(page, index).locator(".sl-output")).not_to_be_empty()
        expect(column(page, index)).to_contain_text("writing")
    assert running(site.client) == 2
    page.get_by_role("button", name="Stop").click()
    expect(column(page, 1)).to_contain_text("stopped")
    wait_until(lambda: not running(site.client))


def test_an_analyst_goes_from_a_file_to_the_text_behind_a_number(open_page, site, fresh, tmp_path):
    evaluator, (prompts, brief, long, run) = site.client.evaluator, (fresh() for _ in range(4))
    evaluator.create_variant(brief, methods=["sample:top_k=40"], max_tokens=2)
    evaluator.create_variant(long, methods=["sample:top_k=40"], max_tokens=30, min_tokens=30)
    rows = [
        [f"The cat {n}", "=1+1" if n else AWKWARD, "odd" if n % 2 else "even"] for n in range(24)
    ]
    with (tmp_path / f"{prompts}.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["prompt", "references", "kind"], *rows])
    (tmp_path / "wrong.csv").write_text("question\nWhy?\n")

    page = open_page("/")
    page.get_by_role("link", name="New run").click()
    page.locator("input[type=file]").set_input_files(tmp_path / "wrong.csv")
    page.get_by_role("button", name="Store the prompts").click()
    expect(page.get_by_role("alert")).to_contain_text(re.compile("wrong.csv: .*Prompt column"))
    # Streamlit can lose a file that replaces another while the page is still being drawn.
    page.reload()
    page.locator("input[type=file]").set_input_files(tmp_path / f"{prompts}.csv")
    expect(page.get_by_label("Name of the set")).to_have_value(prompts)
    page.get_by_role("button", name="Store the prompts").click()
    expect(page.get_by_text("has 24 prompts, with references")).to_be_visible()
    choose(page, "Variants to compare", brief, "references")
    page.get_by_text("Add a sweep over one parameter").click()
    choose(page, "Start from", long)
    choose(page, "Parameter", "sample.temperature")
    enter(page, "Values", "0.5, 2")
    page.get_by_role("button", name="Add the sweep").click()
    cool, hot = f"{long}-temperature-0.5", f"{long}-temperature-2"
    page.wait_for_url(lambda url: hot in url)
    choose(page, "Metrics to measure", "length", "cost")
    # Each metric adds a line, which moves the button.
    expect(page.locator(".sl-spec")).to_have_text(["length", "cost"])
    settled(page)
    enter(page, "Run name", run)
    page.get_by_role("button", name="Start the run").click()

    results = page.get_by_role("table", name="Results")
    expect(results.locator("tbody tr")).to_have_count(4)
    stored = [result for result in evaluator.get_run(run).results if result.name == "length"]
    assert [result.variant for result in stored] == [brief, "references", cool, hot]
    verdicts = ["baseline", *map(verdict, stored[1:])]
    expect(results.locator("tbody td:last-child")).to_have_text(verdicts)
    marked = page.get_by_role("table", name="All scores").locator("tbody tr:first-child .sl-badge")
    expect(marked).to_have_text([each for each in verdicts[1:] if each != "within noise"])
    assert verdicts[-1] == "higher"

    page.get_by_role("link", name="Read the outputs behind it").click()
    by_gap = [row.prompt.text for row in evaluator.list_run_rows(run, order_by_gap="length")]
    listed = page.locator(".sl-row > header > .sl-literal")
    expect(listed).to_have_text(by_gap[:10])
    page.get_by_role("button", name="Next").click()
    expect(listed).to_have_text(by_gap[10:20])
    choose(page, "Slices", "kind: even (12)")
    expect(listed).to_have_text([text for text in by_gap if int(text[-1]) % 2 == 0][:10])
    exported = downloaded_rows(page, "All that match")
    texts = [row["text"] for row in exported if row["variant"] == "references"]
    assert texts == [AWKWARD, *["'=1+1"] * 11]
    enter(page, "Search", "<B>c")
    expect(listed).to_have_text(["The cat 0"])
    page.reload()
    expect(listed).to_have_text(["The cat 0"])
    expect(page.locator(".sl-texts section p").nth(1)).to_have_text(AWKWARD)

    page.get_by_role("tab", name="Trade-offs").click()
    expect(page.get_by_role("heading", name="Over sample.temperature")).to_be_visible()
    colour = page.locator(".sl-chip:visible", has_text=hot).locator("i").get_attribute("style")
    point = page.locator(f".mark-symbol path[aria-label*='{hot}']").first
    assert point.get_attribute("fill") in colour
    page.get_by_role("link", name="Add variants or metrics").click()
    choose(page, "More metrics", "distinct")
    expect(page.locator(".sl-spec")).to_have_text(["length", "cost", "distinct"])
    settled(page)
    enter(page, "Run name", wider := fresh())
    page.get_by_role("button", name="Start the run").click()
    expect(page.get_by_role("table", name="All scores")).to_contain_text("distinct")
    page.get_by_role("tab", name="Outputs").click()
    expect(listed).to_have_count(10)
    expect(page.get_by_label("Search", exact=True)).to_have_value("")
    assert evaluator.get_run(wider).variants == evaluator.get_run(run).variants
    page.get_by_role("link", name="Order ratings").click()
    expect(page.get_by_role("combobox", name="Run", exact=True)).to_have_value(wider)


def test_a_run_is_read_while_it_fills_then_cancelled_and_deleted(open_page, site, fresh):
    evaluator, (prompts, quick, slow, run) = site.client.evaluator, (fresh() for _ in range(4))
    evaluator.create_prompt_set(prompts, ["The cat"])
    evaluator.create_variant(quick, methods=["require:words=moon"], max_tokens=6)
    evaluator.create_variant(slow, methods=["pause:seconds=0.3"], max_tokens=240, min_tokens=240)
    job = evaluator.create_run(prompts, [quick, slow], name=run).job.name
    try:
        wait_until(lambda: evaluator.get_job(job).steps[0].done_count)
        page = open_page("/system")
        row = page.get_by_role("table", name="Jobs").get_by_role("row").filter(has_text=run)
        expect(row).to_contain_text("generate 1 of 2")
        row.get_by_role("link").click()
        page.get_by_role("link", name="Read the outputs so far").click()
        expect(page.locator(".sl-texts section").first).to_contain_text("moon")
        page.get_by_role("button", name="Cancel").click()
        expect(page.get_by_role("button", name="Resume")).to_be_visible()
    finally:
        evaluator.cancel_job(job)
    wait_until(lambda: not running(site.client))
    page.get_by_role("tab", name="Setup").click()
    page.get_by_role("button", name="Delete this run").click()
    page.get_by_role("button", name="Delete for good").click()
    expect(page.get_by_role("link", name="New run")).to_be_visible()
    assert run not in [each.name for each in evaluator.list_runs()]
