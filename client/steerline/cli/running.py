"""The commands that make runs and show what they found."""

from contextlib import aclosing
from typing import Any

from steerline import records
from steerline.cli.bases import models_for_variants
from steerline.cli.following import see_through
from steerline.cli.gateways import Gateway
from steerline.cli.printing import limited, steps_in_words
from steerline.cli.results import print_comparison
from steerline.cli.terminal import print_json, print_note, print_text
from steerline.client import AsyncClient
from steerline.evaluator import AsyncEvaluator
from steerline.v1.generation_pb2 import FINISH_REASON_FALLBACK
from steerline.v1.jobs_pb2 import JOB_STATE_SUCCEEDED, Job
from steerline.v1.runs_pb2 import Run, RunRow


async def create_run(gateway: Gateway, request: dict[str, Any], wait: bool, as_json: bool) -> None:
    models: list[str] = []
    if not gateway.address:
        # Before any model loads, so that a mistake is answered at once.
        async with gateway.connect("evaluator") as client:
            evaluator = client.evaluator
            planned = await evaluator.create_run(**request, validate_only=True)
            base = await evaluator.get_run(request["base_run"]) if request["base_run"] else Run()
            new = [variant for variant in planned.variants if variant not in base.variants]
            models = await models_for_variants(client, new)
    async with gateway.serving(models).connect_to_all() as client:
        run = await client.evaluator.create_run(**request)
        await see_through(gateway, client, run.job, print_result, wait, as_json)


async def models_for(client: AsyncClient, job: Job) -> list[str]:
    """None once all its texts are written."""
    if job.steps[0].done_count >= job.steps[0].total_count:
        return []
    return await models_for_variants(client, (await client.evaluator.get_run(job.subject)).variants)


async def print_result(client: AsyncClient, job: Job, as_json: bool) -> None:
    await _print_run(client.evaluator, job.subject, as_json)


async def show_run(gateway: Gateway, name: str, as_json: bool) -> None:
    async with gateway.evaluator() as evaluator:
        await _print_run(evaluator, name, as_json)


async def show_outputs(
    gateway: Gateway, name: str, failed_only: bool, limit: int, as_json: bool
) -> None:
    async with gateway.evaluator() as evaluator:
        run = await evaluator.get_run(name)
        rows = evaluator.list_run_rows(name, failed_only=failed_only)
        async for row in limited(rows, limit, "prompt"):
            if as_json:
                for record in records.output_records(run, row):
                    print_json(record)
            else:
                _print_row(row)


def _print_row(row: RunRow) -> None:
    width = max((len(output.variant) for output in row.outputs), default=0)
    lines = [f"[{row.prompt.id}] {row.prompt.text}".replace("\n", "\n    ")]
    for output in row.outputs:
        text = f"failed: {output.error}" if output.error else output.text
        text += " (fallback)" * (output.finish_reason == FINISH_REASON_FALLBACK)
        lines.append(f"  {output.variant:{width}} | {text}".replace("\n", f"\n  {'':{width}} | "))
    print_text("\n".join(lines), end="\n\n")


async def _print_run(evaluator: AsyncEvaluator, name: str, as_json: bool) -> None:
    run = await evaluator.get_run(name)
    if as_json:
        print_json(records.run_record(run) | {"results": list(records.comparison_records(run))})
    else:
        print_comparison(run)
    job = records.job_record(run.job)
    if run.job.state != JOB_STATE_SUCCEEDED:
        progress = "; ".join(filter(None, [steps_in_words(job["steps"]), run.job.error]))
        print_note(f"Job {run.job.name}: {job['state']}; {progress}")
    if failed := max(step.failed_count for step in run.job.steps):
        async with aclosing(evaluator.list_run_rows(name, failed_only=True)) as rows:
            row = await anext(rows)
        first = f"{row.outputs[0].variant} on prompt {row.prompt.id}: {row.outputs[0].error}"
        print_note(f"{failed} outputs failed (`steerline runs outputs {name} --failed`); {first}")
