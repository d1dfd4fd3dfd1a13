"""`home_depot` as a shop, with what `queries train` makes of it."""

import random
import zlib
from collections import defaultdict
from functools import cached_property
from pathlib import Path

from benchmarks.controllers.data import Data
from benchmarks.queries.training import train
from steerline.v1.controllers_pb2 import ControllerCard
from steerline.v1.queries_pb2 import CatalogueItem
from steerline.v1.training_pb2 import Training
from steerline_evaluators.controllers.files import shipped
from steerline_workers.config import EngineConfig
from steerline_workers.queries.building import trainer_for
from steerline_workers.queries.defaults import STARTER_TAGGER
from steerline_workers.training.plan import completed

_RELEVANT = 2.5
# Nearly every test query is also a training query, so one in so many is kept out of the log.
_UNSEEN_EVERY = 10

Case = tuple[CatalogueItem, list[str]]
"""An item, and the real queries to which it is relevant."""


def is_unseen(query: str) -> bool:
    return zlib.crc32(query.lower().encode()) % _UNSEEN_EVERY == 0


class Shop:
    """Every title is in the catalogue. A relevant training pair stands for one click."""

    def __init__(self, data: Data, home: Path) -> None:
        self._data, self._home = data, home

    @cached_property
    def items(self) -> dict[str, CatalogueItem]:
        items: dict[str, CatalogueItem] = {}
        for split in ("train", "dev", "test"):
            for row in self._data.rows(f"home_depot/{split}"):
                if (title := row["title"]) not in items:
                    items[title] = CatalogueItem(id=str(len(items)), title=title)
                if split == "train" and not is_unseen(row["query"]):
                    items[title].clicks.add(
                        query=row["query"], clicks=row["relevance"] >= _RELEVANT
                    )
        return items

    def cases(self, split: str, count: int, *, unseen: bool = False) -> list[Case]:
        queries = defaultdict(list)
        for row in self._data.rows(f"home_depot/{split}"):
            if row["relevance"] >= _RELEVANT and (is_unseen(row["query"]) or not unseen):
                queries[row["title"]].append(row["query"].lower())
        titles = random.Random(0).sample(sorted(queries), len(queries))[:count]
        return [(self.items[title], queries[title]) for title in titles]

    def trained(self, kind: str, model: str | None = None) -> Path:
        """With the default settings, unless an earlier run has left it."""
        training = completed(Training(**{kind: {}}, model=model))
        file = self._home / f"{kind}-{Path(training.model).name}.safetensors"
        if not file.exists():
            card, files = ControllerCard(training=training), {"tagger": shipped()[STARTER_TAGGER]}
            train(trainer_for(card, list(self.items.values()), files, EngineConfig()), file)
        return file
