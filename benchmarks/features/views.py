"""What a visitor does on the dashboard, from entering a URL until the result shows."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from benchmarks.features.trial import Trial

if TYPE_CHECKING:
    from playwright.sync_api import Page

Visit = Callable[["Page", Trial], None]
PATIENCE_MS = 120_000


def visit(path: str, *steps: str | Visit) -> Visit:
    """A step that is a text is the CSS of something to wait for."""

    def run(page: "Page", trial: Trial) -> None:
        page.goto(path.format(**trial._asdict()), wait_until="commit")
        for step in steps:
            wait_for(page, step) if isinstance(step, str) else step(page, trial)

    return run


def wait_for(page: "Page", css: str) -> None:
    # Playwright's own waiting looks only twice a second.
    page.wait_for_function("css => document.querySelector(css)", arg=css, timeout=PATIENCE_MS)


def reads(words: str) -> Visit:
    script = "words => document.body?.innerText.includes(words)"
    return lambda page, trial: page.wait_for_function(
        script, arg=words.format(**trial._asdict()), timeout=PATIENCE_MS
    )


def press(label: str) -> Visit:
    def run(page: "Page", trial: Trial) -> None:
        reads(label)(page, trial)
        page.get_by_role("button", name=label).click()

    return run


def upload(page: "Page", trial: Trial) -> None:
    wait_for(page, "input[type=file]")
    page.set_input_files("input[type=file]", trial.file)


def download(label: str) -> Visit:
    def run(page: "Page", trial: Trial) -> None:
        with page.expect_download(timeout=PATIENCE_MS) as started:
            press(label)(page, trial)
        started.value.path()

    return run
