"""One real dashboard, with its gateway, and one Chromium for all the tests of pages."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest
from playwright.sync_api import Browser, Page, expect, sync_playwright

from steerline import Client, Credentials
from steerline_dashboard.web import signing_in
from tests.server.gateway import PATIENCE_SECONDS, PLUGIN, STEERLINE, environment, serving

FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync"),
]
# Each part of it means something in Markdown, LaTeX or HTML.
AWKWARD = "*a* $b$ <b>c</b> ![x](y) :smile: `d`"

expect.set_options(timeout=PATIENCE_SECONDS * 1000)


@dataclass
class Site:
    url: str
    address: str
    """The gateway's."""
    database: Path
    key: str
    """An admin's."""
    client: Client
    """Calls with that key."""


@contextmanager
def dashboard(*arguments: str, **variables: str) -> Iterator[tuple[str, psutil.Popen]]:
    """Runs the command, and yields its URL."""
    command = [STEERLINE, "dashboard", "--listen", "127.0.0.1:0", *arguments]
    with psutil.Popen(
        command, env=environment(**variables), stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            yield process.stdout.readline().split()[-1], process
        finally:
            if process.poll() is None:
                process.terminate()


@contextmanager
def chromium() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)


def settled(page: Page) -> None:
    """Waits until the page's script has run to its end."""
    expect(page.get_by_test_id("stApp")).to_have_attribute("data-test-script-state", "notRunning")


@pytest.fixture(scope="session")
def site(tiny_models, tmp_path_factory) -> Iterator[Site]:
    home = tmp_path_factory.mktemp("site")
    database = home / "test.db"
    with serving(
        f"--model={tiny_models['gpt2']}",
        f"--plugin={PLUGIN}",
        STEERLINE_DATABASE=f"sqlite:///{database}",
    ) as gateway:
        with Client(gateway.address) as keyless:
            key = keyless.access.create_key("root", "admin").secret
        with (
            dashboard("--address", gateway.address) as (url, _),
            Client(gateway.address, Credentials(key)) as client,
        ):
            yield Site(url, gateway.address, database, key, client)


# Not for the session: while Playwright's event loop runs, no async test can start its own.
@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    if not shutil.which("chromium"):
        (pytest.fail if os.getenv("CI") else pytest.skip)("chromium is not installed")
    with chromium() as started:
        yield started


@pytest.fixture
def open_page(browser, site):
    """Opens a path in a new profile, as the admin or with `key`. With None, nobody signs in."""
    contexts = []

    def open_page(path: str, key: str | None = site.key, **options) -> Page:
        defaults = {"base_url": site.url, "viewport": {"width": 1280, "height": 900}}
        contexts.append(browser.new_context(**defaults | options))
        page = contexts[-1].new_page()
        page.goto(signing_in.link(key, path) if key else path, wait_until="commit")
        return page

    yield open_page
    for context in contexts:
        context.close()
