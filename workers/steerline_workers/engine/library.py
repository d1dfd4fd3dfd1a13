"""The controllers that an engine has loaded. Whole models and classifiers load in a thread."""

import gc
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import TypeVar

from cachetools import LRUCache
from pydantic import ByteSize

from steerline.errors import SteerlineError, invalid, unable
from steerline_evaluators.config import Kind, ScorerModel, ScoringConfig
from steerline_evaluators.controllers.shelf import Shelf
from steerline_evaluators.scorers.classifier import Classifier
from steerline_evaluators.scorers.pool import Scorers
from steerline_workers.config import EngineConfig
from steerline_workers.engine.controllers import Controller, Weights
from steerline_workers.engine.model.loading import find_device, load_tuned, open_tuned
from steerline_workers.engine.model.model import Model
from steerline_workers.engine.model.trial import Trial

T = TypeVar("T")

_MOST_SMALL_BYTES = 256 << 20
MOST_CLASSIFIERS = 3
_WAIT_SECONDS = 0.005


class Library:
    def __init__(self, config: EngineConfig, served: Sequence[Model]) -> None:
        self._shelf = Shelf.of(config)
        self._config, self._served, self._device = config, served, served[0].device
        self._weights: LRUCache[str, Weights] = LRUCache(_MOST_SMALL_BYTES, _size)
        self._tuned: dict[Path, Model] = {}
        """The least lately used first."""
        self._loading: dict[Path, Future[tuple[Model, Trial]]] = {}
        self._classifiers: LRUCache[Path, Future[Classifier]] = LRUCache(MOST_CLASSIFIERS)
        self._loader = ThreadPoolExecutor(1, "loader", find_device, (str(self._device),))

    @property
    def tuned_models(self) -> Collection[Model]:
        return self._tuned.values()

    def controllers(self, digests: Mapping[str, str]) -> dict[str, Controller]:
        self._shelf.require(digests.values())
        return {name: Controller(name, self._load(digest)) for name, digest in digests.items()}

    def has_models(self, wanted: Sequence[Controller]) -> bool:
        return all(each.weights.file in self._tuned for each in wanted)

    def load(self, wanted: Sequence[Controller], in_use: Callable[[Model], bool]) -> bool:
        """Works towards having these whole models, and says whether there is room for them."""
        names = {each.weights.file: each.name for each in wanted}
        if len(names) > (most := self._config.max_tuned_models):
            raise invalid(f"a request may use {most} tuned models, got {len(names)}")
        for file in self._loading.keys() - names.keys():
            # Its request has gone.
            if self._loading[file].done():
                del self._loading[file]
        for file, name in names.items():
            if file in self._tuned:
                self._tuned[file] = self._tuned.pop(file)
            elif file not in self._loading:
                if not self._make_room(names, in_use):
                    return False
                arguments = name, file, self._config, self._device
                self._loading[file] = self._in_background(load_tuned, *arguments)
            elif self._loading[file].done():
                self._tuned[file] = open_tuned(*self._loading.pop(file).result(), self._config)
        return True

    def classifier(self, controller: Controller) -> Future[Classifier]:
        file = controller.weights.file
        known = self._classifiers.get(file)
        if not known or (known.done() and known.exception()):
            config = ScoringConfig(scorer_device=str(self._device), scorer_cache_size=ByteSize(0))
            spec = ScorerModel(kind=Kind.CLASSIFIER, path=str(file), controller=controller.name)
            known = self._classifiers[file] = self._in_background(Scorers(config).classifier, spec)
        return known

    def wait(self) -> None:
        """For an engine that has nothing else to do, and would take the loader's time."""
        wait([self._loader.submit(int)], _WAIT_SECONDS)

    def _in_background(self, load: Callable[..., T], *arguments: object) -> Future[T]:
        def run() -> T:
            try:
                return load(*arguments)
            except SteerlineError as error:
                failure = SteerlineError(error.code, error.message)
            # The error's frames hold what it had loaded, which may be all of a GPU's free memory.
            gc.collect()
            raise failure

        return self._loader.submit(run)

    def _load(self, digest: str) -> Weights:
        if not (weights := self._weights.get(digest)):
            weights = self._weights[digest] = Weights(self._shelf.file(digest), self._model_of)
        return weights

    def _model_of(self, weights: Weights) -> Model:
        if weights.is_whole_model:
            return self._tuned[weights.file]
        base = weights.card.base
        for model in self._served:
            if model.identity == (base.weights_digest, base.tokenizer_digest):
                return model
        raise unable(f"its base, {base.name}, must be served too: add it with --model")

    def _make_room(self, kept: Collection[Path], in_use: Callable[[Model], bool]) -> bool:
        if len(self._tuned) + len(self._loading) < self._config.max_tuned_models:
            return True
        for file, model in self._tuned.items():
            if file not in kept and not in_use(model):
                del self._tuned[file]
                return True
        return False


def _size(weights: Weights) -> int:
    """In float32. A whole model's memory is counted apart."""
    size = 1 << 16 if weights.is_whole_model else 2 * weights.file.stat().st_size
    return min(size, _MOST_SMALL_BYTES)
