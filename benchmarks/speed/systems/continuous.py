"""transformers' continuous batching, fed by the same closed loop as Steerline."""

import time
from collections.abc import Iterator

from transformers import ContinuousBatchingConfig, GenerationConfig

from benchmarks.speed.systems.stock_generate import OPTIONS, StockSystem
from benchmarks.speed.tasks import Reply, Run, Task

_LONGEST_WAIT_SECONDS = 120
_NO_END = -1


class Continuous(StockSystem):
    def setups(self, task: Task) -> Iterator[str]:
        """It picks its own attention. Whether graphs pay depends on which one that is."""
        generation = GenerationConfig(**OPTIONS[task.method], eos_token_id=_NO_END)
        for graphs in (False, True):
            batching = ContinuousBatchingConfig(use_cuda_graph=graphs)
            with self.model.continuous_batching_context_manager(
                generation, continuous_batching_config=batching, warmup=False
            ) as self._manager:
                yield self.model.config._attn_implementation + (", graphs" if graphs else "")

    def warm_up(self, task: Task) -> None:
        """It records a graph for each shape when it first meets it."""
        self.run(task._replace(jobs=task.jobs[: 3 * task.clients]))

    def run(self, task: Task) -> Run:
        start, sent, replies = time.perf_counter(), {}, []
        while len(replies) < len(task.jobs):
            for job in task.jobs[len(sent) : len(replies) + task.clients]:
                prompt = self.tokenizer.encode(job.prompt)
                name = self._manager.add_request(prompt, None, job.tokens, record_timestamps=True)
                sent[name] = job
            result = self._manager.get_result(timeout=_LONGEST_WAIT_SECONDS)
            if not result or result.error:
                raise SystemExit(f"continuous batching failed: {result and result.error}")
            self.tokenizer.decode(result.generated_tokens)
            wait = result.timestamps[0] - result.created_time
            replies.append(Reply(sent[result.request_id], len(result.generated_tokens), wait))
        return Run(time.perf_counter() - start, replies)
