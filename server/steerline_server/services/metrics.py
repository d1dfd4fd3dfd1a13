"""The evaluator's calls that score text without storing it."""

import asyncio
import hashlib
import json
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Sequence
from contextlib import ExitStack, aclosing

from steerline.v1.metrics_pb2 import (
    CompareTokensRequest,
    CompareTokensResponse,
    ListMetricsRequest,
    ListMetricsResponse,
    ScoreRequest,
    ScoreResponse,
)
from steerline.v1.prompts_pb2 import Example
from steerline.v1.scorer_pb2 import Measurements, ScorerTask
from steerline_server.scoring.scoring import Scoring
from steerline_server.services.uploads import Upload
from steerline_server.spool import Spool
from steerline_server.store.runs import ChosenMetric


class MetricCalls:
    def __init__(self, scoring: Scoring, default_model: Callable[[], str]) -> None:
        self._scoring = scoring
        self._default_model = default_model

    async def ListMetrics(self, request: ListMetricsRequest) -> ListMetricsResponse:
        return ListMetricsResponse(metrics=self._scoring.metrics.describe())

    async def CompareTokens(self, request: CompareTokensRequest) -> CompareTokensResponse:
        request.model = request.model or self._default_model()
        return await self._scoring.compare_tokens(request)

    async def Score(
        self, requests: AsyncIterator[ScoreRequest]
    ) -> AsyncGenerator[ScoreResponse, None]:
        upload = Upload[Example](requests, "examples")
        first = await upload.first()
        await self._scoring.host.start()
        offered = self._scoring.metrics
        metrics = await self._scoring.choose(first.metrics or offered.suited_to(first.examples))
        reply, prompts = ScoreResponse(), _PromptNumbers()
        with ExitStack() as stack:
            # On disk, so that memory holds the statistics of one metric at a time.
            spools = [stack.enter_context(Spool(Measurements)) for _ in metrics]
            async with aclosing(self._measure(upload, metrics)) as measured:
                async for examples, found in measured:
                    numbers = list(map(prompts.number, examples))
                    for spool, measurements in zip(spools, found, strict=True):
                        measurements.prompts.extend(numbers)
                        spool.add(measurements)
                    reply.done_count += len(examples)
                    yield reply
            for metric, spool in zip(metrics, spools, strict=True):
                task = await asyncio.to_thread(_gather, spool)
                reply.results.extend(await self._scoring.summarize(metric, task))
                del task
        yield reply

    async def _measure(
        self, upload: Upload[Example], metrics: Sequence[ChosenMetric]
    ) -> AsyncGenerator[tuple[Sequence[Example], Sequence[Measurements]], None]:
        """In order. The next chunk is read and checked while those before are measured."""
        ahead: deque[tuple[Sequence[Example], asyncio.Task[Sequence[Measurements]]]] = deque()
        size = self._scoring.chunk_size(metrics)
        try:
            async for chunk in upload.chunks():
                for start in range(0, len(chunk), size):
                    examples = chunk[start : start + size]
                    task = asyncio.create_task(self._scoring.measure(metrics, examples))
                    ahead.append((examples, task))
                    while len(ahead) > self._scoring.host.width:
                        examples, task = ahead.popleft()
                        yield examples, await task
            while ahead:
                examples, task = ahead.popleft()
                yield examples, await task
        finally:
            for _, task in ahead:
                task.cancel()
            await asyncio.gather(*(task for _, task in ahead), return_exceptions=True)


class _PromptNumbers:
    """Gives one number to the outputs of one prompt, which are resampled together."""

    def __init__(self) -> None:
        self._numbers: dict[object, int] = {}

    def number(self, example: Example) -> int:
        prompt = example.prompt
        # One instruction, such as "Summarize", makes another prompt with each source.
        names = [prompt.id] if prompt.id else [prompt.text, prompt.source]
        key = (
            hashlib.sha256(json.dumps(names).encode()).digest()
            if any(names)
            else len(self._numbers)
        )
        return self._numbers.setdefault(key, len(self._numbers))


def _gather(spool: Spool[Measurements]) -> ScorerTask:
    task = ScorerTask()
    for measurements in spool:
        task.summarize.variant.MergeFrom(measurements)
    return task
