"""What is drawn from the click log: Item2Query, Item2Item2Query and an item's demand."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from cachetools import LRUCache

from steerline.v1.queries_pb2 import CatalogueItem
from steerline_evaluators.config import ScoringConfig
from steerline_evaluators.queries.index import IMAGES, CatalogueIndex, Clicked, Scored
from steerline_evaluators.queries.terms import terms_of
from steerline_evaluators.queries.words import joined
from steerline_workers.queries.images import ImageEncoder, VectorIndex, pixels_of
from steerline_workers.queries.patterns import category_key
from steerline_workers.queries.titles import PRODUCT, Title

_NEIGHBOURS = 10
# So that the nearest few outvote the rest.
_SHARPNESS = 4

Neighbour = tuple[Clicked, float]
"""An item, and its likeness."""


def own_queries(index: CatalogueIndex, item: CatalogueItem) -> list[Scored]:
    clicked = index.clicked(item.id) if item.id else None
    return clicked.queries if clicked else []


class Demand:
    """What shoppers typed for an item, and for those with titles like its own."""

    def __init__(self, index: CatalogueIndex, item: CatalogueItem, title: Title) -> None:
        pooled = _pooled(_alike(index, item, title))
        total = sum(score for _, score in pooled)
        self._shares: defaultdict[str, float] = defaultdict(float)
        for text, score in pooled:
            terms = set(terms_of(text))
            for term in terms:
                self._shares[term] += score / total * len(term) / sum(map(len, terms))

    def met_by(self, query: str) -> float:
        """The share of it that is in the query, by letters."""
        return sum(self._shares.get(term, 0.0) for term in sorted(set(terms_of(query))))


class Neighbours:
    def __init__(self, config: ScoringConfig) -> None:
        self._config = config
        self._encoders: LRUCache[str, ImageEncoder] = LRUCache(2)
        self._vectors: LRUCache[Path, VectorIndex] = LRUCache(4)

    def queries(self, index: CatalogueIndex, item: CatalogueItem, title: Title) -> list[Scored]:
        """Each neighbour's, weighed by its likeness. The item is not its own neighbour."""
        nearest = self._nearest(index, item, title)
        return _pooled([pair for pair in nearest if not item.id or pair[0].id != item.id])

    def load(self, index: CatalogueIndex) -> None:
        """Apart from any item, as a model that cannot be loaded is no item's fault."""
        name, file = index.card.base.name, index.folder / IMAGES
        if file.exists() and name not in self._encoders:
            self._encoders[name] = ImageEncoder(name, self._config)
        if file.exists() and file not in self._vectors:
            self._vectors[file] = VectorIndex(file)

    def _nearest(self, index: CatalogueIndex, item: CatalogueItem, title: Title) -> list[Neighbour]:
        if not item.image or not (vectors := self._vectors.get(index.folder / IMAGES)):
            return _alike(index, item, title)
        (vector,) = self._encoders[index.card.base.name].embed([pixels_of(item.image)])
        nearest = vectors.nearest(vector, category_key(item.category), _NEIGHBOURS + 1)
        return [(index.numbered(n), cosine) for n, cosine in nearest] or _alike(index, item, title)


def _alike(index: CatalogueIndex, item: CatalogueItem, title: Title) -> list[Neighbour]:
    """Only of the same product, or a brand's boots would lend their queries to its bags."""
    products = (joined(part.words) for part in title.parts if part.type == PRODUCT)
    nouns = {term for product in products for term in terms_of(product)[-1:]}
    return index.alike(item.title, nouns, _NEIGHBOURS + 1)


def _pooled(nearest: Sequence[Neighbour]) -> list[Scored]:
    scores: defaultdict[str, float] = defaultdict(float)
    for clicked, likeness in nearest[:_NEIGHBOURS]:
        for text, score in clicked.queries if likeness > 0 else ():
            scores[text] += score * (likeness / nearest[0][1]) ** _SHARPNESS
    return sorted(scores.items(), key=lambda pair: -pair[1])
