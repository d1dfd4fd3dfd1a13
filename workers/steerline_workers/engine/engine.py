"""The engine: requests go in, and each step gives back what it produced."""

import gc
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol

import torch
from google.protobuf.message import Message

from steerline.catalogue import pack
from steerline.errors import invalid
from steerline.v1 import methods_pb2
from steerline.v1.engine_pb2 import EngineEvent, EngineReport
from steerline.v1.generation_pb2 import GenerateRequest, ModelInfo, ModelLoad
from steerline_workers.config import EngineConfig
from steerline_workers.engine.contests import Contest, Contests
from steerline_workers.engine.generation import Generation, Phase
from steerline_workers.engine.intake import Intake, Submission, check_cost
from steerline_workers.engine.library import Library
from steerline_workers.engine.model.allocator import give_back_free_memory, keep_scratch_memory
from steerline_workers.engine.model.loading import load_models
from steerline_workers.engine.model.model import Model
from steerline_workers.engine.outbox import failure_of
from steerline_workers.engine.rows import Encoded, Unencoded
from steerline_workers.engine.scheduler import Scheduler, too_many_wait
from steerline_workers.engine.slices import SlicedWork
from steerline_workers.engine.stepping import Stepper
from steerline_workers.engine.surveys import Survey, Surveys

_WARM_UP: list[list[Message]] = [
    [methods_pb2.Greedy(), methods_pb2.RepetitionPenalty()],
    [methods_pb2.Beam()],
    [methods_pb2.Contrastive()],
    [methods_pb2.Sample(temperature=2, top_k=10, top_p=0.9)],
]


class _Worker(Protocol):
    @property
    def has_work(self) -> bool: ...

    def work(self) -> None: ...


@dataclass
class _Lane:
    """Lanes with work share time equally, so no model or costly method starves the rest."""

    worker: _Worker
    seconds: float = 0.0


class Engine:
    """Not thread-safe: one thread submits, cancels and steps. Requests must be valid."""

    def __init__(self, config: EngineConfig) -> None:
        if config.threads:
            torch.set_num_threads(config.threads)
        # Before the models, so that a faulty plug-in is refused at once.
        self._intake = Intake(config.plugins, config.stream_interval)
        self.catalogue = self._intake.catalogue
        self._models = {model.name: model for model in load_models(config)}
        self._device = next(iter(self._models.values())).device
        self._limits = config.limits(on_gpu=self._device.type == "cuda")
        give_back_free_memory()
        keep_scratch_memory()
        self._library = Library(config, list(self._models.values()))
        self._contests = Contests()
        self._surveys = Surveys(self._limits.prompt_chunk)
        self._schedulers: dict[Model, Scheduler] = {}
        self._lanes: dict[Model | None, list[_Lane]] = {None: [_Lane(self._contests)]}
        self._lanes[None].append(_Lane(self._surveys))
        self._follow_library()
        self._clock = 0.0
        self._generations: dict[str, Generation] = {}
        self._contest_of: dict[str, Contest] = {}
        self._parked: dict[str, Submission] = {}
        """Those that wait, in order, for a tuned model to load."""
        self._report = EngineReport()
        if self._device.type == "cuda":
            self._warm_up()

    @property
    def models(self) -> list[ModelInfo]:
        return [_describe(model, self._schedulers[model].load) for model in self._models.values()]

    @property
    def busy(self) -> bool:
        """Whether a step would have anything to do or to report."""
        working = self._generations or self._contests or self._parked or self._surveys
        return bool(working or self._report.events or self._report.loads)

    def submit(self, request_id: str, request: GenerateRequest, *, stream: bool = False) -> None:
        """A refusal is reported by the next step, like any other outcome."""
        with self._refusing(request_id):
            submission = self._intake.receive(request_id, request, stream, self._library)
            if not submission.whole_models:
                self._start(submission)
            elif len(self._parked) >= self._limits.max_waiting:
                raise too_many_wait(len(self._parked), "a tuned model")
            else:
                self._parked[request_id] = submission

    def cancel(self, request_id: str) -> None:
        """Frees the request's rows at once. Nothing more is reported for it."""
        self._parked.pop(request_id, None)
        self._surveys.pop(request_id, None)
        self._contest_of.pop(request_id, None)
        if contest := self._contests.pop(request_id, None):
            for entry in contest.entries:
                self.cancel(entry.id)
        if generation := self._generations.pop(request_id, None):
            self._schedulers[generation.model].remove(generation)
            self._report_loads(generation)
            for model, scheduler in self._schedulers.items():
                if scheduler.admit():
                    self._report_load(model)

    def step(self) -> EngineReport:
        """One forward pass of one model, or one slice of costly work."""
        self._start_parked()
        lanes = (lane for own in self._lanes.values() for lane in own)
        if ready := [lane for lane in lanes if lane.worker.has_work]:
            lane = min(ready, key=lambda lane: lane.seconds)
            # A lane earns no credit while it is idle.
            self._clock = max(self._clock, lane.seconds)
            start = time.monotonic()
            lane.worker.work()
            lane.seconds = self._clock + time.monotonic() - start
        elif self._generations or self._parked or self._contests:
            self._library.wait()
        self._start_surveyed()
        self._collect_news()
        report, self._report = self._report, EngineReport()
        return report

    def _start(self, submission: Submission, encoded: Encoded | None = None) -> None:
        request_id, name = submission.id, submission.message.model or next(iter(self._models))
        if name not in self._models:
            raise invalid(f"model: must be one of {', '.join(self._models)}, got {name!r}")
        model = self._models[name]
        try:
            work = self._intake.accept(submission, model, self._library, encoded)
        except Unencoded as wanted:
            if len(self._surveys) >= self._limits.max_waiting:
                raise too_many_wait(len(self._surveys), "a tagger") from None
            self._surveys[request_id] = Survey(submission, wanted.with_traceback(None))
            return
        generations = work.entries if isinstance(work, Contest) else [work]
        check_cost(generations, self._limits)
        if isinstance(work, Contest):
            self._contests[request_id] = work
            self._contest_of |= {entry.id: work for entry in generations}
        for generation in generations:
            self._schedulers[generation.model].add(generation)
            self._generations[generation.id] = generation
        self._report_loads(generations[0])

    def _start_parked(self) -> None:
        """Requests for loaded models may pass one that waits for its load, but not for room."""
        may_load = True
        for request_id, submission in list(self._parked.items()):
            with self._refusing(request_id):
                wanted = submission.whole_models
                if may_load:
                    has_room = self._library.load(wanted, self._is_in_use)
                    self._follow_library()
                    if not has_room:
                        return
                if self._library.has_models(wanted):
                    del self._parked[request_id]
                    self._start(submission)
                else:
                    may_load = False

    def _start_surveyed(self) -> None:
        for request_id, survey in list(self._surveys.items()):
            if survey.outcome is not None:
                del self._surveys[request_id]
                with self._refusing(request_id):
                    if isinstance(survey.outcome, Exception):
                        raise survey.outcome
                    self._start(survey.submission, survey.outcome)

    def _is_in_use(self, model: Model) -> bool:
        if any(survey.wanted.model is model for survey in self._surveys.values()):
            return True
        return any(track.model is model for g in self._generations.values() for track in g.tracks)

    def _follow_library(self) -> None:
        """Gives each loaded model its scheduler and lanes, and lets go of the rest."""
        models, limits = [*self._models.values(), *self._library.tuned_models], self._limits
        if any(model not in models for model in self._schedulers):
            self._schedulers = {
                model: self._schedulers[model] for model in self._schedulers if model in models
            }
            self._lanes = {key: own for key, own in self._lanes.items() if key in (None, *models)}
            # A model is in cycles, and the collector does not know how much memory it holds.
            gc.collect()
        for model in (model for model in models if model not in self._schedulers):
            scheduler = self._schedulers[model] = Scheduler(model.cache, limits)
            sliced = SlicedWork(model, scheduler, limits.prompt_chunk)
            stepper = Stepper(model, scheduler, sliced, limits.prompt_chunk)
            self._lanes[model] = [_Lane(stepper), _Lane(sliced)]

    @contextmanager
    def _refusing(self, request_id: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.cancel(request_id)
            failure = failure_of(error, request_id)
            self._report.events.append(EngineEvent(request_id=request_id, failure=failure))

    def _collect_news(self) -> None:
        now = time.monotonic()
        for generation in [g for scheduler in self._schedulers.values() for g in scheduler.running]:
            try:
                event = generation.news(now)
            except Exception as error:
                generation.fail(error)
                event = generation.news(now)
            if event:
                contest = self._contest_of.get(generation.id)
                (contest.hear if contest else self._report.events.append)(event)
                if event.HasField("failure") and self._device.type == "cuda":
                    # A fault inside a kernel ends all later ones. This raises, for a restart.
                    torch.cuda.synchronize()
            if generation.phase is Phase.DONE:
                self.cancel(generation.id)
        for contest in list(self._contests.values()):
            if event := contest.outcome():
                self._report.events.append(event)
                self.cancel(contest.id)

    def _warm_up(self) -> None:
        """A kernel is compiled or loaded when it is first used, which would stall every stream."""
        for name in self._models:
            for index, methods in enumerate(_WARM_UP):
                packed = [pack(method) for method in methods]
                request = GenerateRequest(model=name, prompt="1 2", methods=packed, min_tokens=3)
                request.max_tokens = request.min_tokens
                self.submit(f"warm-up {index} of {name}", request)
        while self.busy:
            self.step()

    def _report_loads(self, generation: Generation) -> None:
        for model in {track.model for track in generation.tracks}:
            self._report_load(model)

    def _report_load(self, model: Model) -> None:
        if not model.tuned_from:
            self._report.loads[model.name].CopyFrom(self._schedulers[model].load)


def _describe(model: Model, load: ModelLoad) -> ModelInfo:
    return ModelInfo(
        name=model.name,
        revision=model.revision,
        weights_digest=model.identity.weights,
        tokenizer_digest=model.identity.tokenizer,
        architecture=model.architecture,
        encoder_decoder=model.has_encoder,
        chat=model.vocabulary.has_chat_template,
        context_tokens=model.family.context,
        precision=model.precision,
        device=str(model.device),
        cache_tokens=model.cache.capacity,
        load=load,
    )
