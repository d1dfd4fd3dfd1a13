"""Starts each system in a process of its own, and prepares what it needs on first use."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch

from benchmarks.reporting import progress
from benchmarks.speed.rows import (
    COMPILED,
    CONTINUOUS,
    CTRANSLATE2,
    CTRANSLATE2_INT8,
    GRPC,
    GRPC_INT8,
    IN_PROCESS,
    LEGACY,
    ORACLE,
    PPLM_LOOP,
    PRODUCTS,
    TRANSFORMERS,
)
from benchmarks.speed.shapes import SHAPES
from benchmarks.speed.tasks import Measurement, Task
from steerline_workers.hosts.children import ENGINE_ENVIRONMENT

ROOT = Path(__file__).parents[2]
STORE = ROOT / ".bench"
LEGACY_PACKAGES = ["torch==2.13.0", "transformers==4.46.3", "psutil"]

_CLASSES = {
    GRPC: "through_grpc:ThroughGrpc",
    GRPC_INT8: "through_grpc:ThroughGrpc",
    IN_PROCESS: "in_process:InProcess",
    PRODUCTS: "products:Products",
    TRANSFORMERS: "stock_generate:StockGenerate",
    LEGACY: "stock_generate:StockGenerate",
    COMPILED: "compiled_generate:CompiledGenerate",
    CONTINUOUS: "continuous:Continuous",
    CTRANSLATE2: "ctranslate:CTranslate",
    CTRANSLATE2_INT8: "ctranslate:CTranslate",
    ORACLE: "oracle:Oracle",
    PPLM_LOOP: "pplm_loop:PplmLoop",
}


def measure(
    system: str, model: str, device: str, tasks: Sequence[Task], legacy_python: Path | None
) -> Iterator[Measurement]:
    """A measurement for each task, as it ends."""
    python = (legacy_python or _legacy_python()) if system == LEGACY else sys.executable
    arguments = {"model": model, "threads": torch.get_num_threads(), "device": device}
    if system in (GRPC_INT8, CTRANSLATE2_INT8):
        arguments["precision"] = "int8"
    if system in (CTRANSLATE2, CTRANSLATE2_INT8):
        arguments["converted"] = str(_converted(model))
    environment = (ENGINE_ENVIRONMENT if system in (IN_PROCESS, PRODUCTS) else {}) | dict(
        os.environ
    )
    with subprocess.Popen(
        [python, "-m", "benchmarks.speed.worker", f"benchmarks.speed.systems.{_CLASSES[system]}"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        cwd=ROOT,
        env=environment | {"HF_HUB_DISABLE_PROGRESS_BARS": "1"},
    ) as worker:
        assert worker.stdin and worker.stdout
        with worker.stdin:
            json.dump([arguments, tasks], worker.stdin)
        for line in worker.stdout:
            yield Measurement(**json.loads(line))
    if worker.returncode:
        raise SystemExit(f"{system} failed on {model}")


def source_of(model: str) -> str:
    """The name or folder from which a model loads. One with random weights is made on first use."""
    folder = STORE / "shapes" / model
    if model not in SHAPES:
        return model
    if not folder.exists():
        progress(f"making {model}")
        unfinished = folder.with_name(f"{folder.name}.partial")
        maker = [sys.executable, "-m", "benchmarks.speed.shapes", model, unfinished]
        subprocess.run(maker, check=True, cwd=ROOT)
        unfinished.rename(folder)
    return str(folder)


def _legacy_python() -> Path:
    """The last transformers with contrastive search built in needs an environment of its own."""
    return peer_python("transformers-4.46", LEGACY_PACKAGES)


def peer_python(name: str, packages: Sequence[str]) -> Path:
    """That of an environment with just these packages, which is made on first use."""
    folder = STORE / name
    python, ready = folder / "bin/python", folder / "ready"
    if not ready.exists():
        progress(f"installing {' '.join(packages)} in {folder}")
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], check=True)
        ready.touch()
    return python


def _converted(model: str) -> Path:
    folder = STORE / "ctranslate2" / model.replace("/", "--")
    if not folder.exists():
        from ctranslate2.converters import TransformersConverter

        progress(f"converting {model} for CTranslate2")
        unfinished = folder.with_name(f"{folder.name}.partial")
        TransformersConverter(model).convert(str(unfinished), quantization="float32", force=True)
        unfinished.rename(folder)
    return folder
