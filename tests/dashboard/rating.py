"""A run whose texts say how they should be rated, and a rater's page."""

import re
import sqlite3
from contextlib import closing

import pytest
from playwright.sync_api import Page, expect

from steerline.v1.rubrics_pb2 import Judgement, Material
from tests.dashboard.site import AWKWARD

PROMPTS = 25
VARIANTS = ("secret-good", "secret-poor")
RUN = "for-rating"


def text_for(variant: str, prompt: int) -> str:
    """Its length in words follows its score, so that a metric agrees with the raters."""
    score = 4 + prompt % 2 if variant == VARIANTS[0] else 1 + prompt % 3
    return f"Worth {score}, of prompt {prompt}: {AWKWARD}" + " word" * score


def worth(text: str) -> str:
    return re.search(r"Worth (\d)", text)[1]


@pytest.fixture(scope="session")
def rated_run(site) -> str:
    evaluator = site.client.evaluator
    evaluator.create_prompt_set(RUN, [f"Prompt {n} {AWKWARD}" for n in range(1, PROMPTS + 1)])
    outputs = [
        {"id": n, "variant": name, "text": text_for(name, n)}
        for name in VARIANTS
        for n in range(1, PROMPTS + 1)
    ]
    evaluator.import_outputs(RUN, outputs)
    evaluator.create_run(RUN, VARIANTS, "length", name=RUN, baseline=VARIANTS[1])
    return evaluator.wait_for_run(RUN).name


class RaterPage:
    def __init__(self, page: Page) -> None:
        self.page = page

    def item(self, number: int) -> list[str]:
        """Waits for it to show, and returns its texts."""
        expect(self.page.locator(".material h2")).to_have_text(re.compile(rf"\b{number}\b"))
        return self.page.locator(".text p").all_text_contents()

    def press(self, *keys: str) -> None:
        for key in keys:
            self.page.keyboard.press(key)

    def says(self, words: str) -> None:
        expect(self.page.get_by_text(words)).to_be_visible()

    @property
    def chosen(self):
        return self.page.locator(".key[aria-pressed=true]")


def stored(site, study: str) -> list[tuple[int, list[str], list[str], int]]:
    """From the database itself: each judged item's number, texts, answers and revision."""
    query = """
        SELECT number, material, judgement, revision FROM assignments
        JOIN studies ON studies.id = assignments.study_id
        JOIN study_items ON study_items.study_id = studies.id AND position = item_position
        WHERE studies.name = ? AND revision > 0 ORDER BY number
    """
    with closing(sqlite3.connect(site.database)) as db:
        rows = db.execute(query, [study]).fetchall()
    return [
        (
            number,
            list(Material.FromString(material).texts),
            [answer.value for answer in Judgement.FromString(judgement).answers],
            revision,
        )
        for number, material, judgement, revision in rows
    ]
