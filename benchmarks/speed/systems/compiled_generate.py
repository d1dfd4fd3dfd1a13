"""transformers' `generate` with a static cache, which it compiles into CUDA graphs."""

from collections.abc import Sequence
from typing import Any

from transformers import CompileConfig, StaticCache

from benchmarks.speed.systems.stock_generate import StockGenerate, in_order
from benchmarks.speed.tasks import OUTPUT_TOKENS, PROMPT_TOKENS, Job, Task

# Just enough for the longest request, as each step attends to the whole cache.
_CACHE_TOKENS = PROMPT_TOKENS[1] + OUTPUT_TOKENS[1] + 8


class CompiledGenerate(StockGenerate):
    has_fixed_shapes = True

    def __init__(self, model: str, threads: int, device: str) -> None:
        super().__init__(model, threads, device)
        self._caches: dict[int, StaticCache] = {}

    def warm_up(self, task: Task) -> None:
        """With every batch of prompts, so that the timed run meets no new shape."""
        self.run_in_order(task, [job._replace(tokens=4) for job in in_order(task.jobs)])

    def more_options(self, jobs: Sequence[Job]) -> dict[str, Any]:
        # One cache for each batch size, so that no graph is recorded twice.
        if len(jobs) not in self._caches:
            self._caches[len(jobs)] = StaticCache(self.model.config, _CACHE_TOKENS)
        self._caches[len(jobs)].reset()
        return {"cache": self._caches[len(jobs)], "compile_config": CompileConfig(dynamic=False)}
