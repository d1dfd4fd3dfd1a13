"""The evaluator's messages as flat dictionaries, for JSON, CSV and data frames."""

from collections.abc import Iterator
from typing import Any

from google.protobuf.message import Message

from steerline.query_arms import generator_record
from steerline.v1.generation_pb2 import FinishReason
from steerline.v1.jobs_pb2 import Job, JobState
from steerline.v1.metrics_pb2 import Direction, Result
from steerline.v1.prompts_pb2 import Prompt, PromptSet
from steerline.v1.runs_pb2 import Run, RunRow
from steerline.v1.variants_pb2 import Variant
from steerline.wording import enum_word

Record = dict[str, Any]


def variant_record(variant: Variant) -> Record:
    return {
        "name": variant.name,
        "kind": variant.WhichOneof("kind"),
        **_recipe(variant),
        "description": variant.description,
        "created": variant.create_time.ToJsonString(),
    }


def prompt_set_record(prompt_set: PromptSet) -> Record:
    return {
        "name": prompt_set.name,
        "prompts": prompt_set.prompt_count,
        "fields": list(prompt_set.fields),
        "created": prompt_set.create_time.ToJsonString(),
    }


def prompt_record(prompt: Prompt) -> Record:
    known = {"id": prompt.id, "prompt": prompt.text, **_judged_against(prompt)}
    return known | dict(sorted(prompt.attributes.items())) | known


def output_records(run: Run, row: RunRow) -> Iterator[Record]:
    """Each has all that is needed to make its text again."""
    recipes = {variant.name: _recipe(variant) for variant in run.variants}
    prompt = row.prompt
    attributes = {f"prompt.{name}": value for name, value in sorted(prompt.attributes.items())}
    for output in row.outputs:
        ended = enum_word(FinishReason, output.finish_reason)
        against = _judged_against(prompt)
        if output.variant == "references":
            against["references"] = prompt.references[1:]
        yield {
            "prompt_id": prompt.id,
            "prompt": prompt.text,
            "variant": output.variant,
            "sample": output.sample,
            **optional(output, "text", "error", "latency", "generated_tokens", "seed"),
            "finish_reason": ended if output.finish_reason else None,
            **recipes[output.variant],
            "origin": dict(sorted(output.origin.items())) or None,
            **against,
            **attributes,
            "undefined": dict(sorted(output.undefined.items())) or None,
            **dict(sorted(output.scores.items())),
        }


def result_record(result: Result) -> Record:
    return {
        **optional(result, "value", "low", "high"),
        "n": result.output_count,
        "prompts": result.prompt_count,
        "failed": result.failed_count,
        "undefined": result.undefined_count,
        "direction": direction_in_words(result.direction),
        "signature": result.signature,
        "reason": result.reason or None,
    }


def comparison_records(run: Run) -> Iterator[Record]:
    return (compared_record(result, run.baseline) for result in run.results)


def compared_record(result: Result, baseline: str) -> Record:
    difference = result.difference
    numbers = optional(difference, "value", "low", "high", "p_value", "prompt_count")
    return {
        "metric": result.name,
        "variant": result.variant,
        **result_record(result),
        "baseline": baseline,
        "difference": numbers["value"],
        "difference_low": numbers["low"],
        "difference_high": numbers["high"],
        "p_value": numbers["p_value"],
        "pairs": numbers["prompt_count"],
        "verdict": verdict(result),
        "difference_reason": difference.reason or None,
    }


def verdict(result: Result) -> str | None:
    """How a variant stands to the baseline; None where that cannot be tested."""
    if not result.difference.HasField("p_value"):
        return None
    if not result.difference.significant:
        return "within noise"
    moved = "higher" if result.difference.value > 0 else "lower"
    if (wanted := direction_in_words(result.direction)) == "neither":
        return moved
    return "better" if moved == wanted else "worse"


def run_record(run: Run) -> Record:
    return {
        "name": run.name,
        "state": job_record(run.job)["state"],
        "job": run.job.name,
        "prompt_set": run.prompt_set,
        "variants": [variant.name for variant in run.variants],
        "baseline": run.baseline,
        "metrics": list(run.metrics),
        "samples": run.samples,
        "seed": run.seed,
        "created": run.create_time.ToJsonString(),
    }


def job_record(job: Job) -> Record:
    return {
        "name": job.name,
        "kind": job.kind,
        "subject": job.subject,
        "state": enum_word(JobState, job.state),
        "steps": [
            {"name": s.name, "done": s.done_count, "total": s.total_count, "failed": s.failed_count}
            for s in job.steps
        ],
        "error": job.error or None,
        "created": job.create_time.ToJsonString(),
        "updated": job.update_time.ToJsonString(),
    }


def direction_in_words(direction: Direction.ValueType) -> str:
    return enum_word(Direction, direction)


def _recipe(variant: Variant) -> Record:
    recipe = variant.generation
    return {
        **(generator_record(variant.queries) if variant.HasField("queries") else {}),
        **optional(recipe, "model"),
        "methods": list(variant.method_specs) if variant.HasField("generation") else None,
        **optional(recipe, "max_tokens", "min_tokens", "chat", "system"),
    }


def _judged_against(prompt: Prompt) -> Record:
    fields = {
        "references": list(prompt.references),
        "source": prompt.source,
        "required_words": list(prompt.required_words),
        "target_label": prompt.target_label,
    }
    return {name: value for name, value in fields.items() if value}


def optional(message: Message, *names: str) -> Record:
    """These fields, with None for one that is unset."""
    return {name: getattr(message, name) if message.HasField(name) else None for name in names}
