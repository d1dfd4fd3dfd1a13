"""Turns a load into seeded requests of mixed length."""

import random
from collections.abc import Sequence
from functools import cache

from transformers import AutoTokenizer

from benchmarks.prompts import excerpt
from benchmarks.speed.rows import Load
from benchmarks.speed.tasks import (
    OUTPUT_TOKENS,
    PROMPT_TOKENS,
    SENTENCE_TOKENS,
    SOURCE_TOKENS,
    Job,
    Task,
)
from benchmarks.stock import has_encoder


class Workload:
    def __init__(self, model: str, passages: Sequence[str], scale: float) -> None:
        self._tokenizer = AutoTokenizer.from_pretrained(model)
        self._has_encoder = has_encoder(model)
        self._passages = passages
        self._scale = scale
        self._jobs = cache(self._make_jobs)

    def task(self, load: Load) -> Task:
        jobs = self._jobs(max(round(load.requests * self._scale), 1), load.method == "mucoco")
        return Task(load.method, load.clients, jobs, load.beside and self.task(load.beside))

    def _make_jobs(self, count: int, rewrites: bool) -> list[Job]:
        draw = random.Random(count)
        inputs = _spread(*(SOURCE_TOKENS if self._has_encoder else PROMPT_TOKENS), count)
        outputs = _spread(*OUTPUT_TOKENS, count)
        if rewrites:
            inputs = outputs = _spread(*SENTENCE_TOKENS, count)
        # A longer source gets a longer summary, while a prompt says nothing of its continuation.
        if not self._has_encoder:
            draw.shuffle(outputs)
        jobs = [
            Job(excerpt(self._passages, index, length, self._tokenizer), tokens, seed=index)
            for index, (length, tokens) in enumerate(zip(inputs, outputs, strict=True))
        ]
        draw.shuffle(jobs)
        return jobs


def _spread(low: int, high: int, count: int) -> list[int]:
    """Even steps in the logarithm: short texts are commoner, and any count gives a like mix."""
    return [round(low * (high / low) ** ((index + 0.5) / count)) for index in range(count)]
