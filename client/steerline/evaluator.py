"""`client.evaluator`: variants, prompt sets, runs, jobs and metrics.

Lists fetch their pages as they are read. Rows are a `Table`, or dictionaries with its columns.
"""

from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing
from typing import TYPE_CHECKING

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import Message
from grpc import StatusCode

from steerline.blocking import NeverSuspending, blocking, iterating
from steerline.columns import Examples, Prompts, read_imported, read_prompts, read_scored
from steerline.errors import SteerlineError
from steerline.requests import build
from steerline.service import ServiceClient
from steerline.uploads import upload
from steerline.v1 import jobs_pb2 as jobs
from steerline.v1 import metrics_pb2 as metrics_pb
from steerline.v1 import prompts_pb2 as prompts_pb
from steerline.v1 import runs_pb2 as runs
from steerline.v1 import variants_pb2 as variants_pb
from steerline.v1.jobs_pb2 import Job
from steerline.v1.metrics_pb2 import CompareTokensResponse, MetricInfo, Result
from steerline.v1.prompts_pb2 import ImportedOutputs, Prompt, PromptSet, PromptSlice
from steerline.v1.runs_pb2 import Run, RunRow
from steerline.v1.variants_pb2 import GenerationVariant, Variant

if TYPE_CHECKING:
    from steerline.client import Client


class AsyncEvaluator(ServiceClient):
    async def create_variant(
        self,
        name: str,
        *,
        methods: Sequence[str | Message] | None = None,
        model: str | None = None,
        max_tokens: int | None = None,
        min_tokens: int | None = None,
        chat: bool = False,
        system: str | None = None,
        description: str | None = None,
        request_id: str | None = None,
    ) -> Variant:
        """A way to generate. `import_outputs` makes the variants of other systems."""
        recipe = build(
            GenerationVariant,
            methods=(await self._client.build_request(None, {"methods": methods})).methods,
            model=model,
            max_tokens=max_tokens,
            min_tokens=min_tokens,
            chat=chat or None,
            system=system,
        )
        variant = build(Variant, name=name, description=description, generation=recipe)
        return await self._ask("CreateVariant", Variant, variant=variant, request_id=request_id)

    async def get_variant(self, name: str) -> Variant:
        return await self._ask("GetVariant", Variant, name=name)

    def list_variants(self) -> AsyncGenerator[Variant, None]:
        return self._list("ListVariants", variants_pb.ListVariantsResponse)

    async def delete_variant(self, name: str, *, force: bool = False) -> None:
        await self._ask("DeleteVariant", Empty, name=name, force=force)

    async def create_prompt_set(
        self, name: str, prompts: Prompts, *, request_id: str | None = None
    ) -> PromptSet:
        first = build(prompts_pb.CreatePromptSetRequest, name=name, request_id=request_id)
        with upload(first, "prompts", read_prompts(prompts)) as messages:
            return await self._client.call("CreatePromptSet", messages, PromptSet)

    async def get_prompt_set(self, name: str) -> PromptSet:
        return await self._ask("GetPromptSet", PromptSet, name=name)

    def list_prompt_sets(self) -> AsyncGenerator[PromptSet, None]:
        return self._list("ListPromptSets", prompts_pb.ListPromptSetsResponse)

    def list_prompts(self, prompt_set: str) -> AsyncGenerator[Prompt, None]:
        return self._list("ListPrompts", prompts_pb.ListPromptsResponse, prompt_set=prompt_set)

    async def list_prompt_slices(self, prompt_set: str) -> list[PromptSlice]:
        reply_type = prompts_pb.ListPromptSlicesResponse
        return list((await self._ask("ListPromptSlices", reply_type, prompt_set=prompt_set)).slices)

    async def delete_prompt_set(self, name: str, *, force: bool = False) -> None:
        await self._ask("DeletePromptSet", Empty, name=name, force=force)

    async def import_outputs(
        self,
        prompt_set: str,
        outputs: Examples,
        *,
        variant: str | None = None,
        request_id: str | None = None,
    ) -> list[ImportedOutputs]:
        """Without `variant`, each row names its own."""
        first = build(prompts_pb.ImportOutputsRequest, prompt_set=prompt_set, request_id=request_id)
        with upload(first, "examples", read_imported(outputs, variant)) as messages:
            reply_type = prompts_pb.ImportOutputsResponse
            return list((await self._client.call("ImportOutputs", messages, reply_type)).imports)

    async def create_run(
        self,
        prompt_set: str | None = None,
        variants: Sequence[str] = (),
        metrics: Sequence[str] = (),
        *,
        name: str | None = None,
        base_run: str | None = None,
        baseline: str | None = None,
        samples: int | None = None,
        seed: int | None = None,
        request_id: str | None = None,
        validate_only: bool = False,
    ) -> Run:
        """Returns at once; `wait_for_run` gives the results."""
        return await self._ask(
            "CreateRun",
            Run,
            prompt_set=prompt_set,
            variants=variants,
            metrics=metrics,
            name=name,
            base_run=base_run,
            baseline=baseline,
            samples=samples,
            seed=seed,
            request_id=request_id,
            validate_only=validate_only,
        )

    async def get_run(self, name: str) -> Run:
        return await self._ask("GetRun", Run, name=name)

    async def wait_for_run(self, name: str) -> Run:
        """The run with its results. Raises if its job fails or is cancelled."""
        await self.wait_for_job((await self.get_run(name)).job.name)
        return await self.get_run(name)

    async def wait_for_job(self, name: str) -> Job:
        """Raises if it fails or is cancelled."""
        async with aclosing(self.watch_job(name)) as states:
            async for job in states:
                require_success(job)
        return job

    def list_runs(self) -> AsyncGenerator[Run, None]:
        return self._list("ListRuns", runs.ListRunsResponse)

    def list_run_rows(
        self,
        run: str,
        *,
        failed_only: bool = False,
        variants: Sequence[str] = (),
        search: str | None = None,
        slices: Sequence[PromptSlice] = (),
        order_by_gap: str | None = None,
    ) -> AsyncGenerator[RunRow, None]:
        return self._list(
            "ListRunRows",
            runs.ListRunRowsResponse,
            run=run,
            failed_only=failed_only,
            variants=variants,
            search=search,
            slices=slices,
            order_by_gap=order_by_gap,
        )

    async def delete_run(self, name: str) -> None:
        await self._ask("DeleteRun", Empty, name=name)

    async def get_job(self, name: str) -> Job:
        return await self._ask("GetJob", Job, name=name)

    def list_jobs(self) -> AsyncGenerator[Job, None]:
        return self._list("ListJobs", jobs.ListJobsResponse)

    def watch_job(self, name: str) -> AsyncGenerator[Job, None]:
        """The job, and again at each change until it ends."""
        return self._client.replies("WatchJob", build(jobs.WatchJobRequest, name=name), Job)

    async def cancel_job(self, name: str) -> Job:
        return await self._ask("CancelJob", Job, name=name)

    async def resume_job(self, name: str) -> Job:
        return await self._ask("ResumeJob", Job, name=name)

    async def list_metrics(self) -> list[MetricInfo]:
        return list((await self._ask("ListMetrics", metrics_pb.ListMetricsResponse)).metrics)

    async def score(
        self,
        outputs: Examples,
        metrics: Sequence[str] = (),
        *,
        on_progress: Callable[[int], object] = lambda done: None,
    ) -> dict[str, Result]:
        """Each score by its name. The outputs are not stored."""
        first = build(metrics_pb.ScoreRequest, metrics=metrics)
        results: dict[str, Result] = {}
        with upload(first, "examples", read_scored(outputs)) as messages:
            replies = self._client.replies("Score", messages, metrics_pb.ScoreResponse)
            async with aclosing(replies):
                async for reply in replies:
                    on_progress(reply.done_count)
                    results |= {result.name: result for result in reply.results}
        return results

    async def compare_tokens(self, text: str, model: str | None = None) -> CompareTokensResponse:
        return await self._ask("CompareTokens", CompareTokensResponse, text=text, model=model)


class Evaluator:
    """`AsyncEvaluator`'s methods, for the sync client."""

    def __init__(self, client: "Client") -> None:
        self.coroutines = AsyncEvaluator(NeverSuspending(client))

    create_variant = blocking(AsyncEvaluator.create_variant)
    get_variant = blocking(AsyncEvaluator.get_variant)
    list_variants = iterating(AsyncEvaluator.list_variants)
    delete_variant = blocking(AsyncEvaluator.delete_variant)
    create_prompt_set = blocking(AsyncEvaluator.create_prompt_set)
    get_prompt_set = blocking(AsyncEvaluator.get_prompt_set)
    list_prompt_sets = iterating(AsyncEvaluator.list_prompt_sets)
    list_prompts = iterating(AsyncEvaluator.list_prompts)
    list_prompt_slices = blocking(AsyncEvaluator.list_prompt_slices)
    delete_prompt_set = blocking(AsyncEvaluator.delete_prompt_set)
    import_outputs = blocking(AsyncEvaluator.import_outputs)
    create_run = blocking(AsyncEvaluator.create_run)
    get_run = blocking(AsyncEvaluator.get_run)
    wait_for_run = blocking(AsyncEvaluator.wait_for_run)
    list_runs = iterating(AsyncEvaluator.list_runs)
    list_run_rows = iterating(AsyncEvaluator.list_run_rows)
    delete_run = blocking(AsyncEvaluator.delete_run)
    get_job = blocking(AsyncEvaluator.get_job)
    list_jobs = iterating(AsyncEvaluator.list_jobs)
    wait_for_job = blocking(AsyncEvaluator.wait_for_job)
    watch_job = iterating(AsyncEvaluator.watch_job)
    cancel_job = blocking(AsyncEvaluator.cancel_job)
    resume_job = blocking(AsyncEvaluator.resume_job)
    list_metrics = blocking(AsyncEvaluator.list_metrics)
    score = blocking(AsyncEvaluator.score)
    compare_tokens = blocking(AsyncEvaluator.compare_tokens)


def is_unfinished(job: Job) -> bool:
    return job.state in (jobs.JOB_STATE_WAITING, jobs.JOB_STATE_QUEUED, jobs.JOB_STATE_RUNNING)


def require_success(job: Job) -> None:
    if job.state == jobs.JOB_STATE_CANCELLED:
        raise SteerlineError(StatusCode.CANCELLED, f"job {job.name} was cancelled")
    if job.state == jobs.JOB_STATE_FAILED:
        raise SteerlineError(StatusCode.ABORTED, f"job {job.name} failed: {job.error}")
