"""Works Streamlit's widgets as a person does."""

import re

from playwright.sync_api import Locator, Page, TimeoutError, expect

from tests.dashboard.site import settled

_TRIES, _LIST_MILLISECONDS = 6, 5000


def choose(within: Page | Locator, label: str, *options: str) -> None:
    page = within if isinstance(within, Page) else within.page
    box = within.get_by_role("combobox", name=label)
    for option in options:
        for tries_left in reversed(range(_TRIES)):
            try:
                _pick(page, box, option)
                break
            except TimeoutError:
                # A rerun, or a scroll, closes the list. A person would open it again.
                if _has(box, option):
                    break
                if not tries_left:
                    raise
        box.blur()
        expect(page.get_by_role("option")).to_have_count(0)


def _pick(page: Page, box: Locator, option: str) -> None:
    settled(page)
    box.click()
    box.fill(option)
    name = re.compile(f"^(Add: )?{re.escape(option)}$")
    page.get_by_role("option", name=name).click(timeout=_LIST_MILLISECONDS)


def _has(box: Locator, option: str) -> bool:
    box.blur()
    widget = box.locator("xpath=ancestor::*[@data-testid='stElementContainer'][1]")
    return box.input_value() == option or widget.get_by_text(option, exact=True).count() > 0


def enter(within: Page | Locator, label: str, value: str) -> None:
    field = within.get_by_label(label, exact=True)
    field.fill(value)
    field.blur()


def row(page: Page, table: str, words: str) -> Locator:
    return page.get_by_role("table", name=table).get_by_role("row").filter(has_text=words)
