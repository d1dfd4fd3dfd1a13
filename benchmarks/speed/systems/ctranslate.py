"""CTranslate2. A request leaves its batch as soon as it has its tokens."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import ctranslate2
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from benchmarks.speed.systems.base import System, in_batches
from benchmarks.speed.tasks import BANNED, NGRAM, PENALTY, TOP_P, Job, Reply, Run, Task

_OPTIONS: dict[str, dict[str, Any]] = {
    "greedy": {},
    "top-p": {"sampling_topk": 0, "sampling_topp": TOP_P},
}
_OPTIONS["penalties"] = _OPTIONS["top-p"] | {
    "repetition_penalty": PENALTY,
    "no_repeat_ngram_size": NGRAM,
}


class CTranslate(System):
    def __init__(
        self, model: str, threads: int, device: str, converted: str, precision: str = "float32"
    ) -> None:
        # transformers' tokenizer would bring torch, with its memory and a second thread pool.
        local = Path(model, "tokenizer.json")
        self._tokenizer = Tokenizer.from_file(
            str(local) if local.exists() else hf_hub_download(model, local.name)
        )
        self._threads = threads
        self._converted, self._precision = converted, precision
        banned = [self._tokenizer.encode(f" {word}").tokens for word in BANNED]
        self._options = _OPTIONS | {"ban": _OPTIONS["top-p"] | {"suppress_sequences": banned}}
        ctranslate2.set_random_seed(0)

    def setups(self, task: Task) -> Iterator[str]:
        """All threads on one batch, or the clients shared among a batch for each thread."""
        for replicas in sorted({1, min(self._threads, task.clients)}):
            self._replicas, each = replicas, self._threads // replicas
            self._generator = ctranslate2.Generator(
                self._converted,
                compute_type=self._precision,
                inter_threads=replicas,
                intra_threads=each,
            )
            yield f"inter {replicas}, intra {each}"
            del self._generator

    def run(self, task: Task) -> Run:
        # It reads at once only as much of each prompt as the shortest has, and the rest a token at
        # a time, so like prompts go together. With the longest first, replicas end together.
        jobs = sorted(task.jobs, key=lambda job: -len(self._tokenizer.encode(job.prompt)))
        size = -(-task.clients // self._replicas)
        with ThreadPoolExecutor(self._replicas) as pool:
            return in_batches(partial(self._generate, task.method), jobs, size, pool.map)

    def _generate(self, method: str, jobs: Sequence[Job]) -> list[Reply]:
        start, counts, waits = time.perf_counter(), [0] * len(jobs), {}

        def is_done(step: ctranslate2.GenerationStepResult) -> bool:
            waits.setdefault(step.batch_id, time.perf_counter() - start)
            counts[step.batch_id] += 1
            return counts[step.batch_id] == jobs[step.batch_id].tokens

        results = self._generator.generate_batch(
            [self._tokenizer.encode(job.prompt).tokens for job in jobs],
            include_prompt_in_result=False,
            max_length=max(job.tokens for job in jobs),
            end_token=[],
            callback=is_done,
            **self._options[method],
        )
        outputs = [result.sequences_ids[0] for result in results]
        for tokens in outputs:
            self._tokenizer.decode(tokens)
        return [Reply(job, len(outputs[i]), waits[i]) for i, job in enumerate(jobs)]
