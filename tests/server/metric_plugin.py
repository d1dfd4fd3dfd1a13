"""A metric that a test can hold up or break, and whose calls it can count, through files."""

import time
from pathlib import Path

from steerline_evaluators.metrics.base import Direction, Score, SummedMetric


class Letters(SummedMetric):
    """How many characters an output has."""

    name = "letters"
    scores = (Score("letters", Direction.HIGHER),)
    folder: str

    def count_all(self, items, scorers):
        if Path(self.folder, "broken").exists():
            raise ValueError("out of ink")
        return map(self.count, items)

    def count(self, item):
        folder = Path(self.folder)
        if item.text.startswith("gate"):
            (folder / "arrived").touch()
            while (folder / "closed").exists():
                time.sleep(0.01)
        with (folder / "calls").open("a") as calls:
            calls.write(".")
        return [len(item.text)]
