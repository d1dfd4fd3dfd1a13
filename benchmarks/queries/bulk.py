"""Bulk generation beside transformers' batched beam search, on the same writer and prompts."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import torch

from benchmarks.controllers.data import Data
from benchmarks.queries.pipeline import Pipeline
from benchmarks.queries.shop import Shop
from benchmarks.reporting import table
from steerline.v1.generation_pb2 import GenerateRequest
from steerline.v1.queries_pb2 import QUERY_ARM_GENERATED
from steerline_evaluators.config import Kind, ScorerModel
from steerline_evaluators.controllers.files import shipped
from steerline_evaluators.scorers.controller import load_controller
from steerline_workers.queries.defaults import STARTER_TAGGER

_ITEMS, _PEER_BATCHES = 48, (16, 48)


def report(data: Data, home: Path, split: str, model: str | None) -> str:
    shop, pipeline = Shop(data, home), Pipeline(home)
    files = {role: shop.trained(f"query_{role}") for role in ("index", "value")}
    files |= {"tagger": shipped()[STARTER_TAGGER], "writer": shop.trained("query_writer", model)}
    items = [item for item, _ in shop.cases(split, _ITEMS)]
    task = pipeline.task(QUERY_ARM_GENERATED, files, items)
    requests = [request for draft in task.drafts for request in draft.requests]
    peer = _Peer(files["writer"], pipeline.suggester.tuning.beams)
    peer.generate(requests[:4], 4)

    runs = {
        f"transformers, batches of {n}": partial(peer.generate, requests, n) for n in _PEER_BATCHES
    }
    times = {name: _timed(run) for name, run in runs.items()}
    wall, processor = map(min, zip(*times.values(), strict=True))
    times["The engine"] = _timed(partial(pipeline.generate, files["writer"], requests))
    times["With tagging, search and reranking"] = _timed(
        partial(pipeline.suggest, QUERY_ARM_GENERATED, files, items)
    )
    rows = [
        [
            name,
            f"{_ITEMS / own:.1f}",
            f"{wall / own:.2f}×",
            f"{_ITEMS / cpu:.1f}",
            f"{processor / cpu:.2f}×",
        ]
        for name, (own, cpu) in times.items()
    ]
    return table(["System", "Items a second", "Ratio", "Items a CPU second", "Ratio"], rows)


def _timed(run: Callable[[], object]) -> tuple[float, float]:
    wall, processor = time.perf_counter(), time.process_time()
    run()
    return time.perf_counter() - wall, time.process_time() - processor


class _Peer:
    """Its adapter is merged, its prompts are sorted, and it is spared the rule on words."""

    def __init__(self, writer: Path, beams: int) -> None:
        spec = ScorerModel(kind=Kind.LANGUAGE_MODEL, path=str(writer))
        _, self._model, self._tokenizer, _ = load_controller(spec)
        self._settings = {"num_beams": beams, "num_return_sequences": beams, "use_cache": True}
        self._settings |= {"length_penalty": 0.0, "no_repeat_ngram_size": 0, "early_stopping": True}

    @torch.inference_mode()
    def generate(self, requests: Sequence[GenerateRequest], size: int) -> None:
        prompts = sorted((request.prompt for request in requests), key=len)
        for start in range(0, len(prompts), size):
            inputs = self._tokenizer(
                prompts[start : start + size], padding=True, return_tensors="pt"
            )
            most = requests[0].max_tokens
            written = self._model.generate(**inputs, **self._settings, max_new_tokens=most)
            self._tokenizer.batch_decode(written, skip_special_tokens=True)
