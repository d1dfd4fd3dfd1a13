"""The two arms that draw on the click log: Item2Query and Item2Item2Query."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from cachetools import LRUCache

from steerline.v1.queries_pb2 import CatalogueItem
from steerline_evaluators.config import ScoringConfig
from steerline_evaluators.queries.index import IMAGES, CatalogueIndex, Clicked, Scored
from steerline_workers.queries.images import ImageEncoder, VectorIndex, pixels_of

_NEIGHBOURS = 10
# So that the nearest few outvote the rest.
_SHARPNESS = 4


def own_queries(index: CatalogueIndex, item: CatalogueItem) -> list[Scored]:
    clicked = index.clicked(item.id) if item.id else None
    return clicked.queries if clicked else []


class Neighbours:
    def __init__(self, config: ScoringConfig) -> None:
        self._config = config
        self._encoders: LRUCache[str, ImageEncoder] = LRUCache(2)
        self._vectors: LRUCache[Path, VectorIndex] = LRUCache(4)

    def queries(self, index: CatalogueIndex, item: CatalogueItem) -> list[Scored]:
        """Each neighbour's, weighed by its likeness. The item is not its own neighbour."""
        found = [
            pair for pair in self._nearest(index, item) if not item.id or pair[0].id != item.id
        ]
        found = [(clicked, likeness) for clicked, likeness in found[:_NEIGHBOURS] if likeness > 0]
        scores: defaultdict[str, float] = defaultdict(float)
        for clicked, likeness in found:
            for text, score in clicked.queries:
                scores[text] += score * (likeness / found[0][1]) ** _SHARPNESS
        return sorted(scores.items(), key=lambda pair: -pair[1])

    def load(self, index: CatalogueIndex) -> None:
        """Apart from any item, as a model that cannot be loaded is no item's fault."""
        name, file = index.card.base.name, index.folder / IMAGES
        if file.exists() and name not in self._encoders:
            self._encoders[name] = ImageEncoder(name, self._config)
        if file.exists() and file not in self._vectors:
            self._vectors[file] = VectorIndex(file)

    def _nearest(
        self, index: CatalogueIndex, item: CatalogueItem
    ) -> Iterable[tuple[Clicked, float]]:
        if not item.image or not (vectors := self._vectors.get(index.folder / IMAGES)):
            return index.alike(item.title, _NEIGHBOURS + 1)
        (vector,) = self._encoders[index.card.base.name].embed([pixels_of(item.image)])
        nearest = vectors.nearest(vector, _NEIGHBOURS + 1)
        return [(index.numbered(number), cosine) for number, cosine in nearest]
