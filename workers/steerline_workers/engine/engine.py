"""The engine: requests go in, and each step gives back what it produced."""

import time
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
from steerline_workers.engine.generation import Generation, Phase
from steerline_workers.engine.intake import Intake, check_cost
from steerline_workers.engine.model.allocator import give_back_free_memory, keep_scratch_memory
from steerline_workers.engine.model.loading import load_models
from steerline_workers.engine.model.model import Model
from steerline_workers.engine.outbox import failure_of
from steerline_workers.engine.scheduler import Scheduler
from steerline_workers.engine.slices import SlicedWork
from steerline_workers.engine.stepping import Stepper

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
        self._limits = limits = config.limits(on_gpu=self._device.type == "cuda")
        give_back_free_memory()
        keep_scratch_memory()
        self._schedulers: dict[str, Scheduler] = {}
        self._lanes: list[_Lane] = []
        for name, model in self._models.items():
            scheduler = self._schedulers[name] = Scheduler(model.cache, limits)
            sliced = SlicedWork(model, scheduler, limits.prompt_chunk)
            stepper = Stepper(model, scheduler, sliced, limits.prompt_chunk)
            self._lanes += [_Lane(stepper), _Lane(sliced)]
        self._clock = 0.0
        self._generations: dict[str, Generation] = {}
        self._report = EngineReport()
        if self._device.type == "cuda":
            self._warm_up()

    @property
    def models(self) -> list[ModelInfo]:
        return [
            _describe(model, self._schedulers[name].load) for name, model in self._models.items()
        ]

    @property
    def busy(self) -> bool:
        """Whether a step would have anything to do or to report."""
        return bool(self._generations or self._report.events or self._report.loads)

    def submit(self, request_id: str, request: GenerateRequest, *, stream: bool = False) -> None:
        """A refusal is reported by the next step, like any other outcome."""
        try:
            name = request.model or next(iter(self._models))
            if name not in self._models:
                raise invalid(f"model: must be one of {', '.join(self._models)}, got {name!r}")
            generation = self._intake.accept(request_id, request, self._models[name], stream)
            check_cost(generation, self._limits)
            self._schedulers[name].add(generation)
        except Exception as error:
            failure = failure_of(error, request_id)
            self._report.events.append(EngineEvent(request_id=request_id, failure=failure))
        else:
            self._generations[request_id] = generation
            self._report_load(name)

    def cancel(self, request_id: str) -> None:
        """Frees the request's rows at once. Nothing more is reported for it."""
        if generation := self._generations.pop(request_id, None):
            self._schedulers[generation.model.name].remove(generation)
            self._report_load(generation.model.name)

    def step(self) -> EngineReport:
        """One forward pass of one model, or one slice of costly work."""
        if ready := [lane for lane in self._lanes if lane.worker.has_work]:
            lane = min(ready, key=lambda lane: lane.seconds)
            # A lane earns no credit while it is idle.
            self._clock = max(self._clock, lane.seconds)
            start = time.monotonic()
            lane.worker.work()
            lane.seconds = self._clock + time.monotonic() - start

        now = time.monotonic()
        for generation in [g for scheduler in self._schedulers.values() for g in scheduler.running]:
            try:
                event = generation.news(now)
            except Exception as error:
                generation.fail(error)
                event = generation.news(now)
            if event:
                self._report.events.append(event)
                if event.HasField("failure") and self._device.type == "cuda":
                    # A fault inside a kernel ends all later ones. This raises, for a restart.
                    torch.cuda.synchronize()
            if generation.phase is Phase.DONE:
                self.cancel(generation.id)
        report, self._report = self._report, EngineReport()
        return report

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

    def _report_load(self, name: str) -> None:
        self._report.loads[name].CopyFrom(self._schedulers[name].load)


def _describe(model: Model, load: ModelLoad) -> ModelInfo:
    return ModelInfo(
        name=model.name,
        revision=model.revision,
        architecture=model.architecture,
        encoder_decoder=model.has_encoder,
        chat=model.vocabulary.has_chat_template,
        context_tokens=model.family.context,
        precision=model.precision,
        device=str(model.device),
        cache_tokens=model.cache.capacity,
        load=load,
    )
