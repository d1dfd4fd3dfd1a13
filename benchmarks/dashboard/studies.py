"""100,000 simulated ratings in a study of 100,000 items, its views, and a rater's next item."""

import time
from pathlib import Path
from random import Random

import numpy as np
from playwright.sync_api import Browser

from benchmarks.features.tables import CRITERION, ratings
from steerline import Client
from steerline_dashboard.web import signing_in

NAME, RATINGS = "big", 100_000
ITEMS, KEY_SECONDS = 100, 0.1

_STUDY = f"/studies?study={NAME}"
VIEWS = {
    "Studies": ("/studies", "table[aria-label=Studies]"),
    "Making a study": ("/studies?new=1", "table[aria-label=relevance]"),
    "A study's raters": (_STUDY, "table[aria-label=Raters]"),
    "A study's agreement": (f"{_STUDY}&tab=Agreement", "table[aria-label='Disputed items']"),
    "A study's results": (f"{_STUDY}&tab=Results", "table[aria-label=Correlations]"),
    "A study's items": (f"{_STUDY}&tab=Items", "table[aria-label=Items]"),
}

# Waiting for a locator would add up to half a second, since it polls ever more slowly.
_MATERIAL = """document.querySelector("[data-testid=stBidiComponentIsolated]")?.shadowRoot
  ?.querySelector("steerline-rate")?.shadowRoot?.querySelector(".material")"""
# From each press of Enter until a frame with another item has been drawn.
_STOPWATCH = """material => {
  window.waits = [];
  const title = () => material.querySelector("h2")?.textContent;
  let shown = title();
  addEventListener("keydown", async ({ key, timeStamp }) => {
    if (key !== "Enter") return;
    do await new Promise(requestAnimationFrame);
    while (!title() || title() === shown);
    shown = title();
    setTimeout(() => waits.push(performance.now() - timeStamp));
  }, true);
}"""


def fill(client: Client, database: Path) -> None:
    client.studies.create(NAME, "big", CRITERION, simulated=True)
    client.studies.import_ratings(NAME, ratings(Random(0), RATINGS), simulated=True)


def measure(browser: Browser, url: str, client: Client) -> dict[str, float]:
    key = client.studies.invite_rater(NAME, "r0", new_key=True).secret
    with browser.new_context(base_url=url) as context:
        page, ready = context.new_page(), []
        for path in [signing_in.link(key, queue := f"/rate?study={NAME}"), *[queue] * 3]:
            start = time.perf_counter()
            page.goto(path, wait_until="commit")
            page.wait_for_function(f"{_MATERIAL}?.firstChild")
            ready.append(time.perf_counter() - start)
        page.locator(".material").evaluate(_STOPWATCH)
        for number in range(ITEMS):
            for pressed in (str(1 + number % 5), "Enter"):
                time.sleep(KEY_SECONDS)
                page.keyboard.press(pressed)
        page.wait_for_function(f"waits.length === {ITEMS}")
        waits = np.array(page.evaluate("waits")) / 1000
        page.get_by_text("All saved").wait_for()
    return {
        "Rate": float(np.median(ready[1:])),
        f"The next item, median of {ITEMS}": float(np.median(waits)),
        f"The next item, worst of {ITEMS}": float(waits.max()),
    }
