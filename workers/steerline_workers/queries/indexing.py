"""Makes the snapshot of a catalogue and its clicks."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import faiss
import numpy as np
from safetensors.numpy import save
from tantivy import Document

from steerline.errors import SteerlineError
from steerline.v1.controllers_pb2 import ControllerCard
from steerline.v1.queries_pb2 import CatalogueItem
from steerline_evaluators.config import ScoringConfig
from steerline_evaluators.controllers.files import FORMAT, metadata_of
from steerline_evaluators.queries.entities import Pattern
from steerline_evaluators.queries.index import (
    IMAGE_CATEGORIES,
    IMAGES,
    PATTERNS,
    Scored,
    search_index,
)
from steerline_evaluators.queries.terms import searchable
from steerline_evaluators.queries.words import tidied
from steerline_evaluators.scorers.queries import Tagger
from steerline_workers.queries import patterns
from steerline_workers.queries.images import ImageEncoder, new_vector_index, pixels_of
from steerline_workers.queries.pairs import worth
from steerline_workers.queries.titles import read_titles, types_of

_KEPT_QUERIES = 20
# Tagging is the slow part, and patterns show in a few items of each category.
_TAGGED_IN_CATEGORY, _TAGGED_IN_SHOP, _MOST_TAGGED = 100, 1500, 50_000
_ITEMS_A_STEP, _TITLES_A_STEP, _IMAGES_A_STEP = 2000, 64, 8


class Indexer:
    """It has a trainer's interface, and no checkpoints."""

    def __init__(
        self,
        card: ControllerCard,
        items: Sequence[CatalogueItem],
        tagger: Tagger,
        config: ScoringConfig,
    ) -> None:
        self.card, self._items, self._tagger, self._config = card, items, tagger, config
        self.done = 0
        self._scratch = TemporaryDirectory()
        self._folder = Path(self._scratch.name)

    def steps(self) -> Iterator[None]:
        clicked = [at for at, item in enumerate(self._items) if any(map(worth, item.clicks))]
        stages = self._add_titles(clicked), self._learn_patterns(clicked), self._add_images(clicked)
        for number, stage in enumerate(stages):
            for share in chain(stage, [1]):
                self.done = int(self.card.training.steps * (number + share) / len(stages))
                yield

    def finish(self) -> bytes:
        card = self.card
        card.format, card.base.name = FORMAT, card.training.model
        card.data.training_count = len(self._items)
        with self._scratch:
            files = (file for file in self._folder.iterdir() if not file.name.startswith("."))
            tensors = {file.name: np.fromfile(file, np.uint8) for file in files}
        return save(tensors, metadata_of(card, {}))

    def _add_titles(self, clicked: Sequence[int]) -> Iterator[float]:
        by_item = {at: _clicks(self._items[at]) for at in clicked}
        spread = Counter(chain.from_iterable(by_item.values()))
        # One thread keeps the items in order, so that ties rank alike in every snapshot.
        writer = search_index(self._folder).writer(num_threads=1)
        for at, item in enumerate(self._items):
            document = Document(id=item.id, title=(title := searchable(item.title)))
            if clicks := by_item.get(at):
                document.add_text("clicked", title)
                document.add_integer("number", at)
                document.add_bytes(
                    "queries", json.dumps(_tf_idf(clicks, spread, len(clicked))).encode()
                )
            writer.add_document(document)
            if at % _ITEMS_A_STEP == 0:
                yield at / len(self._items)
        writer.commit()
        writer.wait_merging_threads()
        self.card.validation["clicked_items"] = len(clicked)

    def _learn_patterns(self, clicked: Sequence[int]) -> Iterator[float]:
        chosen = list(self._most_clicked(clicked))[:_MOST_TAGGED]
        uses: list[tuple[str, Pattern, float]] = []
        for start in range(0, len(chosen), _TITLES_A_STEP):
            items = chosen[start : start + _TITLES_A_STEP]
            titles = read_titles(self._tagger, (item.title for item in items))
            for item, title in zip(items, titles, strict=True):
                for row in item.clicks:
                    uses += [(item.category, types_of(title.project(row.query)), worth(row))]
            yield start / len(chosen)
        (self._folder / PATTERNS).write_text(json.dumps(patterns.learn(u for u in uses if u[2])))

    def _most_clicked(self, clicked: Iterable[int]) -> Iterator[CatalogueItem]:
        taken: Counter[str] = Counter()
        # Ties are mixed, as a catalogue is often sorted by product.
        order = sorted(clicked, key=lambda at: (-sum(map(worth, self._items[at].clicks)), at % 97))
        for place, item in enumerate(map(self._items.__getitem__, order)):
            taken[key := patterns.category_key(item.category)] += 1
            if place < _TAGGED_IN_SHOP or taken[key] <= _TAGGED_IN_CATEGORY:
                yield item

    def _add_images(self, clicked: Sequence[int]) -> Iterator[float]:
        """An item whose image cannot be read is still found by its title."""
        if not (numbers := [at for at in clicked if self._items[at].image]):
            return
        encoder, index = ImageEncoder(self.card.training.model, self._config), None
        for start in range(0, len(numbers), _IMAGES_A_STEP):
            pixels = {}
            for at in numbers[start : start + _IMAGES_A_STEP]:
                with suppress(SteerlineError):
                    pixels[at] = pixels_of(self._items[at].image)
            if pixels:
                vectors = encoder.embed(list(pixels.values()))
                index = index or new_vector_index(vectors.shape[1])
                index.add_with_ids(vectors, np.array(list(pixels)))
            yield start / len(numbers)
        count = index.ntotal if index else 0
        self.card.validation.update(images=count, damaged_images=len(numbers) - count)
        if index:
            faiss.write_index(index, str(self._folder / IMAGES))
        keys = ((at, patterns.category_key(self._items[at].category)) for at in numbers)
        if categories := {at: key for at, key in keys if key}:
            (self._folder / IMAGE_CATEGORIES).write_text(json.dumps(categories))


def _clicks(item: CatalogueItem) -> dict[str, float]:
    """Spellings that differ only in case and spacing are one query."""
    clicks: defaultdict[str, float] = defaultdict(float)
    for row in item.clicks:
        if (count := row.clicks or row.conversions) and (query := tidied(row.query).lower()):
            clicks[query] += count
    return clicks


def _tf_idf(clicks: dict[str, float], spread: Counter[str], items: int) -> list[Scored]:
    """An item is a document, and each click on it after a query is one use of that term."""
    total = sum(clicks.values())
    scores = {q: count / total * math.log(1 + items / spread[q]) for q, count in clicks.items()}
    return sorted(scores.items(), key=lambda pair: (-pair[1], pair[0]))[:_KEPT_QUERIES]
