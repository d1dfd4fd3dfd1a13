"""transformers' `generate` on left-padded batches. It also runs under version 4.46."""

import time
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from transformers import AutoTokenizer, StoppingCriteria, StoppingCriteriaList

from benchmarks.speed.systems.base import System, in_batches
from benchmarks.speed.tasks import (
    BANNED,
    BEAMS,
    CONTRASTIVE_ALPHA,
    CONTRASTIVE_K,
    DIVERSITY,
    NGRAM,
    PENALTY,
    REQUIRED,
    TOP_P,
    Job,
    Reply,
    Run,
    Task,
)
from benchmarks.stock import load_stock

OPTIONS: dict[str, dict[str, Any]] = {
    "greedy": {},
    "top-p": {"do_sample": True, "top_p": TOP_P, "top_k": 0},
    "contrastive": {"top_k": CONTRASTIVE_K, "penalty_alpha": CONTRASTIVE_ALPHA},
    "beam": {"num_beams": BEAMS, "length_penalty": 1.0, "early_stopping": False},
}
OPTIONS["diverse-beam"] = OPTIONS["beam"] | {
    "num_beam_groups": BEAMS,
    "diversity_penalty": DIVERSITY,
}
OPTIONS["penalties"] = OPTIONS["top-p"] | {
    "repetition_penalty": PENALTY,
    "no_repeat_ngram_size": NGRAM,
}
# A checkpoint's own settings would add work that Steerline is not asked to do.
_PLAIN = {"do_sample": False, "num_beams": 1, "no_repeat_ngram_size": 0, "repetition_penalty": 1.0}


class StockSystem(System):
    has_fixed_shapes = False

    def __init__(self, model: str, threads: int, device: str) -> None:
        # cuDNN's attention plans anew for each shape, which would slow a peer whose shapes vary.
        torch.backends.cuda.enable_cudnn_sdp(self.has_fixed_shapes)
        torch.set_num_threads(threads)
        torch.set_flush_denormal(True)
        torch.manual_seed(0)
        self.model = load_stock(model, "float32" if device == "cpu" else "bfloat16").to(device)
        self.tokenizer = AutoTokenizer.from_pretrained(model)


class _Stopwatch(StoppingCriteria):
    """Stops nothing; `generate` calls it after each token."""

    def __init__(self) -> None:
        self._start = time.perf_counter()
        self.first_token_seconds: float | None = None

    def __call__(self, input_ids: torch.Tensor, scores: object, **_: object) -> torch.Tensor:
        if not self.first_token_seconds:
            # Waits for a GPU.
            input_ids[0, -1].item()
            self.first_token_seconds = time.perf_counter() - self._start
        return input_ids.new_zeros(len(input_ids), dtype=torch.bool)


def in_order(jobs: Sequence[Job]) -> list[Job]:
    """A batch runs until its longest output ends, which costs more than padding a prompt."""
    return sorted(jobs, key=lambda job: (job.tokens, len(job.prompt)))


class StockGenerate(StockSystem):
    def __init__(self, model: str, threads: int, device: str) -> None:
        super().__init__(model, threads, device)
        self._has_encoder = self.model.config.is_encoder_decoder
        self.tokenizer.padding_side = "right" if self._has_encoder else "left"
        self.tokenizer.pad_token = self.tokenizer.pad_token or self.tokenizer.eos_token

    def run(self, task: Task) -> Run:
        return self.run_in_order(task, in_order(task.jobs))

    def run_in_order(self, task: Task, jobs: Sequence[Job]) -> Run:
        return in_batches(partial(self._generate, task.method), jobs, task.clients)

    def more_options(self, jobs: Sequence[Job]) -> dict[str, Any]:
        return {}

    def _options(self, method: str) -> dict[str, Any]:
        def spelled(words: Sequence[str]) -> list[list[int]]:
            return [self.tokenizer.encode(f" {word}", add_special_tokens=False) for word in words]

        if method == "ban":
            return OPTIONS["top-p"] | {"bad_words_ids": spelled(BANNED)}
        if method == "require":
            return OPTIONS["beam"] | {"force_words_ids": spelled(REQUIRED)}
        return OPTIONS[method]

    @torch.inference_mode()
    def _generate(self, method: str, jobs: Sequence[Job]) -> list[Reply]:
        stopwatch, longest = _Stopwatch(), max(job.tokens for job in jobs)
        inputs = self.tokenizer([job.prompt for job in jobs], padding=True, return_tensors="pt")
        sequences = self.model.generate(
            **inputs.to(self.model.device),
            **_PLAIN | self._options(method) | self.more_options(jobs),
            min_new_tokens=longest,
            max_new_tokens=longest,
            pad_token_id=self.tokenizer.pad_token_id,
            stopping_criteria=StoppingCriteriaList([stopwatch]),
        )
        new = sequences[:, 1 if self._has_encoder else inputs.input_ids.shape[1] :].tolist()
        outputs = [tokens[: job.tokens] for job, tokens in zip(jobs, new, strict=True)]
        self.tokenizer.batch_decode(outputs)
        end = self.tokenizer.eos_token_id
        # What follows an end mark is padding.
        counts = [tokens.index(end) + 1 if end in tokens else len(tokens) for tokens in outputs]
        wait = stopwatch.first_token_seconds
        return [Reply(job, count, wait) for job, count in zip(jobs, counts, strict=True)]
