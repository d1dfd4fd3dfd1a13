"""Runs each request on whichever Celery worker serves its model and methods."""

from collections import defaultdict
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing

from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from grpc import StatusCode

from steerline.catalogue import Catalogue
from steerline.errors import SteerlineError
from steerline.v1.engine_pb2 import Submission
from steerline.v1.generation_pb2 import GenerateRequest, ModelInfo, Piece, StreamGenerateResponse
from steerline_workers.cluster.dispatcher import Dispatcher
from steerline_workers.cluster.generation import BATCH, LIVE, need_of
from steerline_workers.cluster.roster import Roster


class ClusterHost:
    """A `Host` whose models come and go with its workers."""

    def __init__(self, dispatcher: Dispatcher, default_model: str | None) -> None:
        self.models: list[ModelInfo] = []
        self.catalogue = Catalogue()
        self._named_default = default_model
        # Kept through any outage, during which no other model may stand in.
        self._workers_defaults: set[str] = set()
        self._dispatcher = dispatcher
        # Kept when their workers go, so that a request for one is told what is missing.
        self._plugin_files: dict[str, FileDescriptorProto] = {}
        self._is_healthy: bool | None = None

    @property
    def defaults(self) -> set[str]:
        """The model that was named, or else the first of every worker seen so far."""
        return {self._named_default} if self._named_default else self._workers_defaults

    async def start(self, on_health: Callable[[bool], None]) -> None:
        """Returns at once, since workers may come later."""

        def on_roster(roster: Roster) -> None:
            self._learn_models(roster)
            self._learn_plugins(roster)
            is_healthy = any(p.workers for p in roster.pools.values() if p.offer.kind == LIVE)
            if is_healthy != self._is_healthy:
                self._is_healthy = is_healthy
                on_health(is_healthy)

        self._dispatcher.watch(on_roster)

    async def generate(
        self, request_id: str, request: GenerateRequest, *, stream: bool
    ) -> AsyncGenerator[StreamGenerateResponse, None]:
        need = need_of(request, self.catalogue)
        body = Submission(request=request, stream=stream).SerializeToString()
        outputs = self._dispatcher.run(need, request_id, body, is_job=need.kind == BATCH)
        sent = _SentText()
        async with aclosing(outputs):
            async for attempt, output in outputs:
                update = StreamGenerateResponse.FromString(output)
                if stream:
                    sent.drop_repeats(attempt, update)
                if update.HasField("result"):
                    update.result.request_id = request_id
                    yield update
                    return
                if update.pieces:
                    yield update

    async def close(self) -> None:
        """The dispatcher belongs to whoever made it."""

    def batch_slots(self) -> int:
        pools = self._dispatcher.roster.pools.values()
        by_model: defaultdict[str, int] = defaultdict(int)
        for pool in pools:
            by_model[pool.offer.model] += pool.slots * (pool.offer.kind == BATCH)
        return max(by_model.values(), default=0)

    def _learn_models(self, roster: Roster) -> None:
        found: dict[str, ModelInfo] = {}
        for announcement in roster.announcements:
            self._workers_defaults.update(model.name for model in announcement.worker.models[:1])
            for model in announcement.worker.models:
                total = found.setdefault(model.name, _without_load(model))
                total.cache_tokens += model.cache_tokens
                for field, count in model.load.ListFields():
                    setattr(total.load, field.name, getattr(total.load, field.name) + count)
        for pool in roster.pools.values():
            if pool.offer.model in found and pool.workers:
                found[pool.offer.model].load.waiting_requests += pool.waiting
        if len(self.defaults) == 1:
            (name,) = self.defaults
            found = {name: ModelInfo(name=name)} | found
        self.models = list(found.values())

    def _learn_plugins(self, roster: Roster) -> None:
        """Where workers differ on a plug-in, as during its upgrade, the newest counts."""
        announced = (file for each in roster.announcements for file in each.plugin_files.file)
        files = self._plugin_files | {file.name: file for file in announced}
        if files != self._plugin_files:
            self.catalogue = Catalogue(FileDescriptorSet(file=files.values()))
            self._plugin_files = files


class _SentText:
    """A second attempt writes its texts from the start. The caller must get each part once."""

    def __init__(self) -> None:
        self._sent: defaultdict[int, str] = defaultdict(str)
        self._to_repeat: dict[int, str] = {}
        self._attempt = 1

    def drop_repeats(self, attempt: int, update: StreamGenerateResponse) -> None:
        if attempt != self._attempt:
            self._attempt, self._to_repeat = attempt, dict(self._sent)
        if any(self._to_repeat.values()):
            fresh = [piece for piece in map(self._new_part, update.pieces) if piece.text]
            del update.pieces[:]
            update.pieces.extend(fresh)
            if update.HasField("result") and any(self._to_repeat.values()):
                raise _diverged()
        for piece in update.pieces:
            self._sent[piece.index] += piece.text

    def _new_part(self, piece: Piece) -> Piece:
        old = self._to_repeat.get(piece.index, "")
        if not (old.startswith(piece.text) or piece.text.startswith(old)):
            raise _diverged()
        self._to_repeat[piece.index] = old[len(piece.text) :]
        return Piece(index=piece.index, text=piece.text[len(old) :])


def _without_load(model: ModelInfo) -> ModelInfo:
    copy = ModelInfo()
    copy.CopyFrom(model)
    copy.ClearField("load")
    copy.ClearField("cache_tokens")
    return copy


def _diverged() -> SteerlineError:
    message = "the worker was lost, and the next one wrote another text; send the request again"
    return SteerlineError(StatusCode.UNAVAILABLE, message)
