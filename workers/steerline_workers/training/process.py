"""A process that does one task. It ends early if its socket closes."""

import contextlib
import io
import logging
import socket
import sys
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import BinaryIO

import torch
import transformers

from steerline.errors import SteerlineError
from steerline.v1.engine_pb2 import Failure, FilePart
from steerline.v1.queries_pb2 import CatalogueItem
from steerline.v1.trainer_pb2 import TrainerReport, TrainerTask
from steerline.v1.training_pb2 import TrainingExample
from steerline.wording import first_line
from steerline_evaluators.controllers.shelf import Shelf
from steerline_workers.config import EngineConfig
from steerline_workers.engine.model.loading import find_device
from steerline_workers.hosts.wire import bodies_in, frame, read_body
from steerline_workers.queries.building import trainer_for
from steerline_workers.queries.indexing import Indexer
from steerline_workers.training.loop import Trainer
from steerline_workers.training.peft_import import convert
from steerline_workers.training.tasks import files_sent

logger = logging.getLogger(__name__)

_PART_BYTES = 2 << 20
_REPORT_SECONDS = 0.5
# Checkpoints take at most this share of the time.
_CHECKPOINT_SHARE = 0.05
# On a worker, sending is over long before the store has written.
_STORE_BYTES_A_SECOND = 50 << 20


def reports(incoming: BinaryIO, config: EngineConfig) -> Iterator[TrainerReport]:
    task = TrainerTask.FromString(read_body(incoming))
    given = _read_file(incoming)
    checkpoint = _read_file(incoming) if task.checkpoint else b""
    if task.peft_config:
        content, step = convert(task.card, task.peft_config, given), 0
    else:
        files = _shelved(task, incoming, Shelf.of(config))
        trainer = _trainer(task, given, files, config)
        if checkpoint and isinstance(trainer, Trainer):
            trainer.resume(checkpoint)
        del given, checkpoint
        yield from _train(trainer, task.checkpoint_seconds)
        content, step = trainer.finish(), trainer.done
    yield TrainerReport(step=step, progress=task.card)
    yield from (TrainerReport(step=step, result=part) for part in _parts(content))


def _shelved(task: TrainerTask, incoming: BinaryIO, shelf: Shelf) -> dict[str, Path]:
    for digest in files_sent(task):
        shelf.add_part(digest, 0, _read_file(incoming), last=True)
    return {role: shelf.file(digest) for role, digest in task.files.items()}


def _trainer(
    task: TrainerTask, given: bytes, files: Mapping[str, Path], config: EngineConfig
) -> Trainer | Indexer:
    if not files:
        examples = list(map(TrainingExample.FromString, bodies_in(given)))
        return Trainer(task.card, examples, find_device(config.device))
    return trainer_for(
        task.card, list(map(CatalogueItem.FromString, bodies_in(given))), files, config
    )


def _train(trainer: Trainer | Indexer, least_seconds: float) -> Iterator[TrainerReport]:
    card, points = trainer.card, len(trainer.card.curve)
    next_report, next_checkpoint = 0.0, time.monotonic() + least_seconds
    for _ in trainer.steps():
        now, has_new_point = time.monotonic(), len(card.curve) > points
        points = len(card.curve)
        saves = has_new_point and now >= next_checkpoint and trainer.done < card.training.steps
        if saves or now >= next_report:
            yield TrainerReport(step=trainer.done, progress=card)
            next_report = now + _REPORT_SECONDS
        if saves and isinstance(trainer, Trainer):
            for part in _parts(trainer.checkpoint()):
                yield TrainerReport(step=trainer.done, checkpoint=part)
            cost = max(time.monotonic() - now, part.offset / _STORE_BYTES_A_SECOND)
            next_checkpoint = now + max(least_seconds, cost / _CHECKPOINT_SHARE)


def _parts(content: bytes) -> Iterator[FilePart]:
    for start in range(0, len(content), _PART_BYTES):
        end = start + _PART_BYTES
        yield FilePart(offset=start, data=content[start:end], last=end >= len(content))


def _read_file(incoming: BinaryIO) -> bytes:
    content = io.BytesIO()
    while True:
        part = FilePart.FromString(read_body(incoming))
        content.write(part.data)
        if part.last:
            return content.getvalue()


def _failure(error: Exception) -> Failure:
    if isinstance(error, SteerlineError):
        return Failure(code=error.code.name, message=error.message)
    if isinstance(error, torch.OutOfMemoryError | MemoryError):
        message = "training ran out of memory; lower batch_size or max_tokens"
        return Failure(code="FAILED_PRECONDITION", message=message)
    logger.debug("Training failed", exc_info=error)
    reason = first_line(error)
    return Failure(code="INTERNAL", message=f"training failed: {type(error).__name__}: {reason}")


def serve(host: socket.socket, config: EngineConfig) -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_flush_denormal(True)
    if config.threads:
        torch.set_num_threads(config.threads)
    try:
        for report in reports(host.makefile("rb"), config):
            host.sendall(frame(report))
    except Exception as error:
        with contextlib.suppress(ConnectionError):
            host.sendall(frame(TrainerReport(failure=_failure(error))))


if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])), EngineConfig.model_validate_json(sys.argv[2]))
