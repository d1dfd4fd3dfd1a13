"""PPLM with a bag of words (Dathathri et al. 2020), one request at a time on a stock model.

It follows the authors' algorithm and defaults, less two costs that change no result: their code
also takes gradients for the weights, and reads the whole text again at each token for the
unsteered distribution. Here the weights are frozen, and a second cache holds the unsteered past.
"""

import time
from collections.abc import Sequence

import torch
from torch import Tensor
from transformers import DynamicCache

from benchmarks.speed.systems.base import in_batches
from benchmarks.speed.systems.stock_generate import StockSystem
from benchmarks.speed.tasks import PPLM_ITERATIONS, PPLM_TOPIC, Job, Reply, Run, Task
from steerline_workers.methods.pplm import TOPICS

STEP_SIZE, GAMMA, KL_SCALE, FUSION, TOP_K = 0.02, 1.5, 0.01, 0.9, 10

Past = list[tuple[Tensor, Tensor]]
"""Each layer's keys and values."""


class PplmLoop(StockSystem):
    def __init__(self, model: str, threads: int, device: str) -> None:
        super().__init__(model, threads, device)
        words = [f" {word}" for word in TOPICS[PPLM_TOPIC]]
        spellings = self.tokenizer(words, add_special_tokens=False).input_ids
        self._bag = torch.tensor([each[0] for each in spellings if len(each) == 1], device=device)

    def run(self, task: Task) -> Run:
        return in_batches(self._generate, task.jobs, 1)

    def _generate(self, jobs: Sequence[Job]) -> list[Reply]:
        (job,), start, wait = jobs, time.perf_counter(), None
        prompt = self.tokenizer.encode(job.prompt)
        text = list(prompt)
        _, plain_past = self._read(text[:-1], [])
        past, norms = plain_past, torch.zeros(len(plain_past), device=self.model.device)
        for _ in range(job.tokens):
            plain, plain_past = self._read(text[-1:], plain_past)
            past, norms = self._perturb(text[-1:], past, plain, norms)
            steered, past = self._read(text[-1:], past)
            scores, tokens = (FUSION * steered + (1 - FUSION) * plain).topk(TOP_K)
            text.append(int(tokens[torch.multinomial(scores.softmax(0), 1)]))
            wait = wait or time.perf_counter() - start
        self.tokenizer.decode(text[len(prompt) :])
        return [Reply(job, len(text) - len(prompt), wait)]

    def _perturb(
        self, last: list[int], past: Past, plain: Tensor, norms: Tensor
    ) -> tuple[Past, Tensor]:
        """The moved past, and each layer's largest gradient norm so far."""
        layers = [torch.stack(pair).requires_grad_() for pair in past]
        for _ in range(PPLM_ITERATIONS):
            steered, _ = self._read(last, [layer.unbind() for layer in layers])
            divergence = (steered.exp() * (steered - plain)).sum()
            loss = KL_SCALE * divergence - steered[self._bag].logsumexp(0)
            gradients = torch.autograd.grad(loss, layers)
            norms = norms.maximum(torch.stack([gradient.norm() for gradient in gradients]))
            with torch.no_grad():
                sizes = STEP_SIZE / (norms + 1e-15) ** GAMMA
                for layer, gradient, size in zip(layers, gradients, sizes, strict=True):
                    layer -= gradient * size
        return [layer.detach().unbind() for layer in layers], norms

    def _read(self, tokens: list[int], past: Past) -> tuple[Tensor, Past]:
        """The log-probabilities of the next token, and the longer past."""
        cache = DynamicCache(past or None)
        ids = torch.tensor([tokens], device=self.model.device)
        logits = self.model(ids, cache=cache, logits_to_keep=1).logits.float()
        return logits[0, -1].log_softmax(0), [(layer.keys, layer.values) for layer in cache.layers]
