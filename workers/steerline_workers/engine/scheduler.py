"""Decides which requests run on one model. No tensor work happens here."""

from collections.abc import Sequence

from grpc import StatusCode

from steerline.errors import SteerlineError
from steerline.v1.generation_pb2 import ModelLoad
from steerline_workers.config import Limits
from steerline_workers.engine.generation import Generation, Phase
from steerline_workers.engine.model.cache import Cache

# Bulk work leaves the rest of the rows and the cache free, so that live requests start at once.
_BULK_SHARE = 0.75


class Scheduler:
    """Guides on another model take their slots from that model's cache."""

    def __init__(self, cache: Cache, limits: Limits) -> None:
        self._cache = cache
        self._limits = limits
        self._live: dict[str, Generation] = {}
        self._bulk: dict[str, Generation] = {}
        self.running: list[Generation] = []
        """Live requests first, then in order of arrival."""

    @property
    def load(self) -> ModelLoad:
        return ModelLoad(
            running_requests=len(self.running),
            waiting_requests=len(self._live) + len(self._bulk),
            reserved_cache_tokens=self._cache.capacity - self._cache.available,
        )

    def add(self, generation: Generation) -> None:
        queue = self._live if generation.is_live else self._bulk
        if len(queue) >= self._limits.max_waiting:
            raise too_many_wait(len(queue), generation.model.name)
        queue[generation.id] = generation
        self.admit()

    def remove(self, generation: Generation) -> None:
        generation.phase = Phase.DONE
        if not (self._live.pop(generation.id, None) or self._bulk.pop(generation.id, None)):
            self.running.remove(generation)
            generation.release()

    def admit(self) -> bool:
        """Whether any request was let in."""
        before = len(self.running)
        # Strictly in order, or small requests would keep a large one waiting for ever.
        while queue := self._live or self._bulk:
            first = next(iter(queue.values()))
            bulk = [generation for generation in self.running if not generation.is_live]
            if any(needed > cache.available for cache, needed in first.slots_needed.items()):
                break
            if self.running and not self._fit([*self.running, first], 1):
                break
            if bulk and not first.is_live and not self._fit([*bulk, first], _BULK_SHARE):
                break
            del queue[first.id]
            first.admit()
            self.running.insert(len(self.running) - (len(bulk) if first.is_live else 0), first)
        return len(self.running) > before

    def _fit(self, generations: Sequence[Generation], share: float) -> bool:
        rows = sum(generation.width * len(generation.tracks) for generation in generations)
        slots = sum(generation.slots_needed[self._cache] for generation in generations)
        return rows <= share * self._limits.max_rows and slots <= share * self._cache.capacity


def too_many_wait(count: int, model: str) -> SteerlineError:
    message = f"{count} requests already wait for {model}; retry later"
    return SteerlineError(StatusCode.RESOURCE_EXHAUSTED, message)
