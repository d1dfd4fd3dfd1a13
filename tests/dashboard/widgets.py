"""Works Streamlit's widgets as a person does."""

import csv
import re
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlencode

from playwright.sync_api import Locator, Page, TimeoutError, expect

from tests.dashboard.site import settled

_TRIES, _LIST_MILLISECONDS = 10, 3000


def choose(within: Page | Locator, label: str, *options: str) -> None:
    box = within.get_by_role("combobox", name=label)
    expect(box).to_be_enabled()
    for option in options:
        # A rerun or a scroll closes the list, even under a click. A person would open it again.
        assert any(_pick(box, option) for _ in range(_TRIES)), f"{label} never took {option}"


def _pick(box: Locator, option: str) -> bool:
    """Returns whether the widget holds the option afterwards."""
    page, name = box.page, re.compile(f"^(Add: )?{re.escape(option)}$")
    settled(page)
    with suppress(TimeoutError):
        box.click(timeout=_LIST_MILLISECONDS)
        box.fill(option)
        page.get_by_role("option", name=name).click(timeout=_LIST_MILLISECONDS)
    box.blur()
    expect(page.get_by_role("option")).to_have_count(0)
    # Text that was typed and not chosen is gone by the next frame.
    page.evaluate("new Promise(requestAnimationFrame)")
    chips = box.locator("xpath=ancestor::*[@data-testid='stMultiSelect']")
    if chips.count():
        return chips.get_by_text(option, exact=True).count() > 0
    return box.input_value() == option


def enter(within: Page | Locator, label: str, value: str) -> None:
    field = within.get_by_label(label, exact=True)
    field.fill(value)
    field.blur()


def row(page: Page, table: str, words: str) -> Locator:
    return page.get_by_role("table", name=table).get_by_role("row").filter(has_text=words)


def downloaded(page: Page, button: str) -> Path:
    """Until the script ends, the button may still be that of the view before."""
    settled(page)
    with page.expect_download() as download:
        page.get_by_role("button", name=button).click()
    return download.value.path()


def downloaded_rows(page: Page, button: str) -> list[dict[str, str]]:
    with downloaded(page, button).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def playground(**query) -> str:
    return f"/playground?{urlencode(query, doseq=True)}"


def column(page: Page, index: int) -> Locator:
    return page.locator(f".st-key-column-{index}")


def popover(page: Page, index: int, name: str) -> Locator:
    column(page, index).get_by_role("button", name=name).click()
    return page.get_by_test_id("stPopoverBody")


def close_popover(page: Page) -> None:
    page.get_by_role("heading", name="Playground").click()
    expect(page.get_by_test_id("stPopoverBody")).to_have_count(0)
