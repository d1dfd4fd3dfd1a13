"""`steerline generate`."""

import asyncio
import sys
from contextlib import aclosing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from steerline.cli.gateways import Gateway
from steerline.cli.terminal import print_json, print_note, print_text
from steerline.client import AsyncClient
from steerline.errors import SteerlineError, invalid
from steerline.requests import Options
from steerline.tables import Row, read_table
from steerline.v1.generation_pb2 import FinishReason, GenerateResponse, Output

Record = dict[str, Any]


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

    async def generate(self, client: AsyncClient, text: str) -> GenerateResponse:
        prompt, options = self.request(text)
        return await client.generate(prompt, timeout=self.timeout, **options)


async def generate_one(job: Job, text: str, *, as_json: bool) -> None:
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


async def generate_table(job: Job, path: Path, concurrency: int) -> None:
    rows = read_table(path, ["prompt"])
    if job.gateway.address:
        # A shared gateway has callers who are waiting.
        job = replace(job, options=job.options | {"priority": "batch"})
    sample = job.request("any row")
    job.gateway.check_early(*sample)
    async with job.gateway.connect() as client:
        # A wrong address or spec is one error, and not one for each row.
        await client.list_models(timeout=job.timeout)
        await client.build_request(*sample)
        failures = await _print_rows(job, client, rows, concurrency)
    if failures:
        first = f"line {failures[0]['line']}: {failures[0]['error']['message']}"
        raise invalid(f"{path}: {len(failures)} of {len(rows)} rows failed; {first}")


async def _print_rows(
    job: Job, client: AsyncClient, rows: list[Row], concurrency: int
) -> list[Record]:
    """Prints a record for each row, in order, and returns those that failed."""
    waiting = enumerate(rows)
    finished: dict[int, Record] = {}
    failures: list[Record] = []
    printed = 0

    async def work() -> None:
        nonlocal printed
        # A slow row holds back the printing of later ones, but not their requests.
        for index, row in waiting:
            finished[index] = {"line": row.line} | await _answer(job, client, row)
            progress.advance(bar)
            while record := finished.pop(printed, None):
                print_json(record)
                printed += 1
                if "error" in record:
                    failures.append(record)

    with _progress_bar() as progress:
        bar = progress.add_task("Generating", total=len(rows))
        workers = [asyncio.create_task(work()) for _ in rows[:concurrency]]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()
    return failures


def _progress_bar() -> Progress:
    return Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=Console(stderr=True, soft_wrap=True),
        disable=not sys.stderr.isatty(),
        # Rich moves standard output to its own console, which is right only on a shared terminal.
        redirect_stdout=sys.stdout.isatty(),
        transient=True,
    )


async def _answer(job: Job, client: AsyncClient, row: Row) -> Record:
    try:
        text = row.text("prompt")
        return _record(text, await job.generate(client, text))
    except SteerlineError as error:
        return {"error": {"code": error.code.name, "message": error.message}}


def _record(prompt: str, result: GenerateResponse) -> Record:
    outputs = [_output(output) for output in result.outputs]
    return {
        "prompt": prompt,
        "text": outputs[0]["text"],
        "finish_reason": outputs[0]["finish_reason"],
        "outputs": outputs,
        "model": result.model,
        "seed": result.seed,
        "prompt_tokens": result.prompt_tokens,
        "generated_tokens": result.generated_tokens,
        "queue_seconds": result.queue_time.ToNanoseconds() / 1e9,
        "compute_seconds": result.compute_time.ToNanoseconds() / 1e9,
        "request_id": result.request_id,
    }


def _output(output: Output) -> Record:
    reason = FinishReason.Name(output.finish_reason).removeprefix("FINISH_REASON_").lower()
    return {
        "text": output.text,
        "score": output.score,
        "log_prob": output.log_prob,
        "finish_reason": reason,
        "tokens": len(output.token_ids),
    }
