"""Works Streamlit's widgets as a person does."""

import re

from playwright.sync_api import Locator, Page, expect

from tests.dashboard.site import settled


def choose(within: Page | Locator, label: str, *options: str) -> None:
    page = within if isinstance(within, Page) else within.page
    for option in options:
        settled(page)
        box = within.get_by_role("combobox", name=label)
        box.click()
        box.fill(option)
        page.get_by_role("option", name=re.compile(f"^(Add: )?{re.escape(option)}$")).click()
        box.blur()
        expect(page.get_by_role("option")).to_have_count(0)


def enter(within: Page | Locator, label: str, value: str) -> None:
    field = within.get_by_label(label, exact=True)
    field.fill(value)
    field.blur()


def row(page: Page, table: str, words: str) -> Locator:
    return page.get_by_role("table", name=table).get_by_role("row").filter(has_text=words)
