"""Runs the product's trainer in this process, and keeps what it makes."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from benchmarks.reporting import progress
from steerline.v1.training_pb2 import Training, TrainingExample
from steerline_workers.training.loop import Trainer
from steerline_workers.training.plan import completed, first_card


def trainer_on(training: Training, examples: Sequence[TrainingExample]) -> Trainer:
    return Trainer(first_card(completed(training), examples), examples, torch.device("cpu"))


def train(trainer: Any, file: Path) -> None:
    torch.set_flush_denormal(True)
    start, curve = time.process_time(), trainer.card.curve
    for _ in trainer.steps():
        if curve and curve[-1].step == trainer.done:
            point, seconds = curve[-1], time.process_time() - start
            figures = {"loss": point.loss, **point.validation}
            shown = ", ".join(f"{name} {value:.3f}" for name, value in figures.items())
            progress(f"{file.stem}: step {point.step}, {seconds:.0f} CPU seconds, {shown}")
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(trainer.finish())
