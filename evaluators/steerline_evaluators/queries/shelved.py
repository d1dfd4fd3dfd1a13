"""Opens the controllers behind queries by their digests, and keeps the latest few open."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from cachetools import LRUCache

from steerline.errors import SteerlineError, invalid, unable
from steerline.wording import first_line
from steerline_evaluators.config import Kind, ScorerModel, ScoringConfig
from steerline_evaluators.controllers.files import read_card
from steerline_evaluators.controllers.shelf import Shelf
from steerline_evaluators.scorers.memory import Memory

if TYPE_CHECKING:
    from steerline_evaluators.queries.index import CatalogueIndex
    from steerline_evaluators.scorers.queries import QueryValue, Tagger

T = TypeVar("T")

_MOST_OPEN = 8


class Shelved:
    def __init__(self, config: ScoringConfig) -> None:
        self._config, self.shelf = config, Shelf.of(config)
        self._open: LRUCache[tuple[str, Path], Any] = LRUCache(_MOST_OPEN)

    def index(self, file: Path) -> "CatalogueIndex":
        from steerline_evaluators.queries.index import CatalogueIndex

        # The shelf may have dropped what was unpacked, and then fetched the file again.
        if (known := self._open.get(("query_index", file))) and not known.folder.exists():
            del self._open["query_index", file]
        return self._opened("query_index", file, lambda: CatalogueIndex(file))

    def tagger(self, file: Path) -> "Tagger":
        from steerline_evaluators.scorers.queries import Tagger

        return self._opened("tagger", file, lambda: Tagger(*self._arguments(file)))

    def value(self, file: Path) -> "QueryValue":
        from steerline_evaluators.scorers.queries import QueryValue

        return self._opened("query_value", file, lambda: QueryValue(*self._arguments(file)))

    def _arguments(self, file: Path) -> tuple[ScorerModel, ScoringConfig, Memory]:
        return ScorerModel(kind=Kind.CLASSIFIER, path=str(file)), self._config, Memory(0)

    def _opened(self, kind: str, file: Path, load: Callable[[], T]) -> T:
        if (kind, file) not in self._open:
            if (found := read_card(file).training.WhichOneof("kind")) != kind:
                raise invalid(f"the controller must be of the kind {kind}, got {found}")
            try:
                self._open[kind, file] = load()
            except SteerlineError:
                raise
            except Exception as error:
                reason = first_line(error)
                raise unable(f"cannot load the {kind}: {reason}") from error
        opened: T = self._open[kind, file]
        return opened
