"""Times each view in Chromium: `python -m benchmarks.dashboard [--refill] [--only WORD]`.

The store is filled once, and kept in .bench/dashboard.
"""

import os
import shutil
import statistics
import time
from pathlib import Path
from typing import NamedTuple

import typer
from playwright.sync_api import Page

from benchmarks import reporting
from benchmarks.dashboard import experiments, runs, studies
from benchmarks.features.views import wait_for
from benchmarks.resident import descendants_cpu_seconds
from benchmarks.serving import start_server
from steerline import Client, Credentials
from steerline_dashboard.web import signing_in
from tests.dashboard.site import chromium, dashboard

HOME = Path(".bench/dashboard")
KEY = HOME / "key"
"""The admin's. It is written last, so a store that has it is whole."""
PARTS = (runs, studies, experiments)
PAGE_SECONDS, ITEM_SECONDS = 2, 0.1
REPEATS = 3


def fill() -> None:
    shutil.rmtree(HOME, ignore_errors=True)
    with start_server("--home", str(HOME), "--only", "evaluator") as server:
        with Client(server.address) as keyless:
            key = keyless.access.create_key("bench", "admin").secret
        with Client(server.address, Credentials(key)) as client:
            for part in PARTS:
                reporting.progress(f"Filling the store: {part.__name__}")
                part.fill(client, HOME / "steerline.db")
    KEY.write_text(key)


class Load(NamedTuple):
    seconds: float
    cpu_seconds: float
    """Of the browser, the dashboard and the gateway together. A busy machine hardly changes it."""


def load(page: Page, path: str, ready: str) -> Load:
    """From entering the URL until its last part shows."""
    page.goto("about:blank")
    used, start = descendants_cpu_seconds(), time.perf_counter()
    page.goto(path, wait_until="commit")
    wait_for(page, ready)
    seconds = time.perf_counter() - start
    return Load(seconds, descendants_cpu_seconds() - used)


def main(refill: bool = False, only: str = "") -> None:
    if refill or not KEY.exists():
        fill()
    key, rows = KEY.read_text(), []
    views = {name: view for part in PARTS for name, view in part.VIEWS.items() if only in name}
    with (
        start_server("--home", str(HOME), "--model", "openai-community/gpt2") as server,
        Client(server.address, Credentials(key)) as client,
        dashboard("--address", server.address) as (url, _),
        chromium() as browser,
    ):
        page = browser.new_page(base_url=url, viewport={"width": 1280, "height": 900})
        opening = load(page, signing_in.link(key, "/system"), "table[aria-label=Jobs]")
        rows.append(_row("Signing in, with an empty browser cache", PAGE_SECONDS, opening.seconds))
        for name, view in views.items():
            reporting.progress(name)
            first, *later = (load(page, *view) for _ in range(1 + REPEATS))
            again = map(statistics.median, zip(*later, strict=True))
            rows.append(_row(name, PAGE_SECONDS, first.seconds, *again))
        page.close()
        if only in "Rate":
            for name, seconds in studies.measure(browser, url, client).items():
                rows.append(_row(name, ITEM_SECONDS if "item" in name else PAGE_SECONDS, seconds))
    print(f"{reporting.machine('streamlit')}; load average {os.getloadavg()[1]:.1f}\n")
    header = ["View", "Seconds", f"Again, median of {REPEATS}", "CPU seconds", "Target", ""]
    print(reporting.table(header, rows))


def _row(name: str, target: float, first: float, again: float = 0, cpu: float = 0) -> list[str]:
    figures = (f"{seconds:.2f}" if seconds else "" for seconds in (first, again, cpu))
    return [name, *figures, f"{target:g}", reporting.verdict(max(first, again) <= target)]


if __name__ == "__main__":
    typer.run(main)
