"""Made-up tables of any length. All their text, ratings and traffic is simulated."""

import time
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random

Rows = Iterator[dict[str, object]]
Maker = Callable[[Random, int], Rows]
VARIANTS, CRITERION = ("a", "b"), "fluency"

_WORDS = Path(__file__).parents[1].joinpath("passages.txt").read_text("utf-8").split()
_RATERS, _RATERS_OF_AN_ITEM = 20, 3
_DAYS = 28
_TITLE_PARTS = (
    ("Oakfield", "Trailwick", "Hearthwell", "Linden Row", "Northpine", "Voltbrook"),
    ("Small", "Large", "12 Inch", "Slim", "Extra Wide", "Folding"),
    ("Black", "White", "Red", "Navy", "Green", "Grey", "Brown"),
    ("Leather", "Cotton", "Stainless Steel", "Bamboo", "Nylon", "Ceramic"),
    ("Backpack", "Desk Lamp", "Water Bottle", "Dog Bed", "Cutting Board", "Laptop Stand"),
    ("for Travel", "for Kids", "with Lid", "with Carry Strap", "Set of 2", "Dishwasher Safe"),
)


def prompts(dice: Random, count: int) -> Rows:
    for number in range(count):
        yield {"id": number, "prompt": _text(dice, 4, 16), "category": f"c{number % 20}"}


def outputs(dice: Random, count: int) -> Rows:
    """Each variant's, for half as many prompts."""
    for number in range(count):
        prompt, variant = divmod(number, len(VARIANTS))
        yield {"id": prompt, "variant": VARIANTS[variant], "text": _text(dice, 10, 50)}


def scored(dice: Random, count: int) -> Rows:
    for _ in range(count):
        text = _text(dice, 10, 50)
        yield {"text": text, "references": f"{text[: len(text) // 2]} {_text(dice, 5, 25)}"}


def labelled(dice: Random, count: int) -> Rows:
    for number in range(count):
        yield {"text": _text(dice, 10, 20), "label": VARIANTS[number % 2]}


def ratings(dice: Random, count: int) -> Rows:
    """Raters who see each item's quality through noise."""
    for number in range(count):
        item, turn = divmod(number, _RATERS_OF_AN_ITEM)
        if not turn:
            quality = dice.gauss(3, 0.8)
        score = min(5, max(1, round(dice.gauss(quality, 0.6))))
        rater = f"r{number % _RATERS}"
        yield {"item": item + 1, "rater": rater, "criterion": CRITERION, "score": score}


def events(dice: Random, count: int) -> Rows:
    """From a tenth as many users. One in 20 is a click."""
    start, last = time.time() - _DAYS * 86_400, ""
    for number in range(count):
        when = time.gmtime(start + _DAYS * 86_400 * number / count)
        user, key = dice.randrange(count // 10 + 1), uuid.UUID(int=dice.getrandbits(128)).hex
        is_click = number % 20 == 19
        yield {
            "event_id": key,
            "time": time.strftime("%Y-%m-%dT%H:%M:%SZ", when),
            "type": "click" if is_click else "impression",
            "user": "" if is_click else f"user-{user}",
            "arm": "" if is_click else VARIANTS[user % 2],
            "impression_id": last if is_click else "",
        }
        last = key


def users(dice: Random, count: int) -> Rows:
    for number in range(count):
        seen = 1 + int(dice.lognormvariate(0, 1))
        clicks = sum(dice.random() < 0.05 for _ in range(seen))
        yield {"user": number, "arm": VARIANTS[number % 2], "impressions": seen, "clicks": clicks}


def items(dice: Random, count: int) -> Rows:
    for number in range(count):
        parts = list(map(dice.choice, _TITLE_PARTS))
        yield {"id": item_id(number), "title": " ".join(parts), "category": parts[4]}


def item_id(number: int) -> str:
    return f"sku-{number:07}"


def _text(dice: Random, fewest: int, most: int) -> str:
    return " ".join(dice.choices(_WORDS, k=dice.randint(fewest, most)))
