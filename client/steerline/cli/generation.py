"""`steerline generate`."""

import sys
from contextlib import aclosing
from dataclasses import dataclass, replace
from functools import partial

from grpc import StatusCode

from steerline.cli.bases import models_for_specs, models_for_variants
from steerline.cli.batches import Batch, error_record, print_answers, within_limits
from steerline.cli.gateways import Gateway
from steerline.cli.terminal import print_json, print_note, print_text
from steerline.client import AsyncClient
from steerline.errors import SteerlineError, invalid
from steerline.experiment_records import assignment_record
from steerline.experiments import require_variant
from steerline.findings import finding_record, findings_in_words
from steerline.records import Record
from steerline.requests import Options
from steerline.rows import Row
from steerline.tables import Table
from steerline.v1.generation_pb2 import FinishReason, GenerateResponse, Output
from steerline.wording import enum_word


@dataclass(frozen=True)
class Job:
    """What all the prompts of one command share."""

    gateway: Gateway
    options: Options
    chat: bool
    system: str | None
    timeout: float | None

    def request(self, text: str) -> tuple[str | None, Options]:
        """The prompt and options that send `text`."""
        if not self.chat and self.system is None:
            return text, self.options
        turns = [("system", self.system), ("user", text)]
        messages = [{"role": role, "content": said} for role, said in turns if said is not None]
        return None, self.options | {"messages": messages}

    async def with_models(self) -> "Job":
        """Finds a variant or controllers first, so that a private gateway has their models."""
        name, experiment = self.options.get("variant"), self.options.get("experiment")
        if bool(experiment) != bool(user_id := self.options.get("user_id")):
            raise invalid("--experiment and --user: must be given together")
        if not (name or experiment):
            models = await models_for_specs(self.gateway, self.options.get("methods") or ())
            return replace(self, gateway=self.gateway.serving(models)) if models else self
        for option in ("methods", "model", "max_tokens", "min_tokens"):
            if self.options.get(option) not in (None, []):
                raise invalid(
                    f"{option}: must be unset, because the {'variant' if name else 'arm'} fixes it"
                )
        if self.gateway.address:
            return self
        async with self.gateway.connect("evaluator") as client:
            if experiment and user_id:
                assignment = await client.experiments.assign(experiment, user_id)
                name = require_variant(experiment, assignment)
            variant = await client.evaluator.get_variant(str(name))
            models = await models_for_variants(client, [variant])
        if variant.HasField("queries"):
            raise invalid(f"variant: {name} suggests queries; see `steerline queries suggest`")
        if not models:
            raise invalid(f"variant: the outputs of {name} are not generated here")
        return replace(self, gateway=self.gateway.serving(models))

    async def generate(self, client: AsyncClient, text: str) -> GenerateResponse:
        prompt, options = self.request(text)
        return await client.generate(prompt, timeout=self.timeout, **options)

    def for_row(self, row: Row) -> "Job":
        if not (key := self.options.get("idempotency_key")):
            return self
        return replace(self, options=self.options | {"idempotency_key": f"{key}/{row.line}"})


async def generate_one(job: Job, text: str, *, as_json: bool) -> None:
    job = await job.with_models()
    job.gateway.check_early(*job.request(text))
    async with job.gateway.connect() as client:
        if as_json:
            print_json(_record(text, await job.generate(client, text)))
            return
        if job.options.get("n") in (None, 1):
            result = await _print_stream(job, client, text)
        else:
            result = await job.generate(client, text)
            for number, output in enumerate(result.outputs, 1):
                print_text(f"[{number}] {output.text}")
        if result.outputs and (findings := findings_in_words(result.outputs[0])):
            print_note(f"({'; '.join(findings)})")
        if sys.stderr.isatty():
            seconds = result.compute_time.ToNanoseconds() / 1e9
            print_note(f"({result.generated_tokens} tokens in {seconds:.2f} s, seed {result.seed})")


async def _print_stream(job: Job, client: AsyncClient, text: str) -> GenerateResponse:
    prompt, options = job.request(text)
    result = None
    try:
        async with aclosing(client.stream(prompt, timeout=job.timeout, **options)) as updates:
            async for update in updates:
                print_text("".join(piece.text for piece in update.pieces), end="")
                result = update.result
    finally:
        if result is not None:
            print_text("")
    return result or GenerateResponse()


async def generate_table(job: Job, table: Table, concurrency: int) -> None:
    batch = Batch(table, ["prompt"])
    job = await job.with_models()
    if job.gateway.address:
        # A shared gateway has callers who are waiting.
        job = replace(job, options=job.options | {"priority": "batch"})
    sample = job.request("any row")
    job.gateway.check_early(*sample)
    async with job.gateway.connect() as client:
        # A wrong address or spec is one error, and not one for each row.
        await within_limits(partial(client.list_models, timeout=job.timeout))
        await within_limits(partial(client.build_request, *sample))
        if variant := job.options.get("variant"):
            await within_limits(partial(_look_up_variant, client, variant))
        await print_answers(batch, partial(_answer, job, client), concurrency)


async def _look_up_variant(client: AsyncClient, name: str) -> None:
    try:
        await client.evaluator.get_variant(name)
    except SteerlineError as error:
        # A gateway that only generates has the variant too, but cannot be asked for it.
        if error.code != StatusCode.UNIMPLEMENTED:
            raise


async def _answer(job: Job, client: AsyncClient, row: Row) -> Record:
    known: Record = {}
    try:
        # With its prompt, a failure can be imported and counted.
        text = known["prompt"] = row.text("prompt")
        return _record(text, await within_limits(partial(job.for_row(row).generate, client, text)))
    except SteerlineError as error:
        return known | error_record(error)


def _record(prompt: str, result: GenerateResponse) -> Record:
    outputs = [_output(output) for output in result.outputs]
    return {
        "prompt": prompt,
        "text": outputs[0]["text"],
        "finish_reason": outputs[0]["finish_reason"],
        "outputs": outputs,
        "model": result.model,
        **({"variant": result.variant} if result.variant else {}),
        **({"assignment": assignment_record(arm)} if (arm := result.assignment).arm else {}),
        **({"controllers": list(result.controllers)} if result.controllers else {}),
        "seed": result.seed,
        "prompt_tokens": result.prompt_tokens,
        "generated_tokens": result.generated_tokens,
        "queue_seconds": result.queue_time.ToNanoseconds() / 1e9,
        "compute_seconds": result.compute_time.ToNanoseconds() / 1e9,
        "request_id": result.request_id,
    }


def _output(output: Output) -> Record:
    reason = enum_word(FinishReason, output.finish_reason)
    return {
        "text": output.text,
        "score": output.score,
        "log_prob": output.log_prob,
        "finish_reason": reason,
        "tokens": len(output.token_ids),
        **({"findings": list(map(finding_record, output.findings))} if output.findings else {}),
    }
