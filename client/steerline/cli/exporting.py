"""`steerline export`."""

import gzip
import io
import sys
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path

from steerline import records
from steerline.cli.gateways import Gateway
from steerline.cli.progress import progress_bar
from steerline.cli.stored import listed
from steerline.cli.terminal import escaped, print_json, print_note
from steerline.drafts import drafted
from steerline.errors import invalid
from steerline.evaluator import AsyncEvaluator
from steerline.exports import CSV_ENCODING, Writable, write_csv, write_json_lines
from steerline.records import Record
from steerline.v1.jobs_pb2 import JOB_STATE_SUCCEEDED

_WRITERS = {"csv": write_csv, "jsonl": write_json_lines}


@dataclass(frozen=True)
class Target:
    path: Path | None
    form: str | None
    replace: bool


class _Screen:
    def write(self, text: str) -> None:
        sys.stdout.write(escaped(text.replace("\r\n", "\n")))


async def export(gateway: Gateway, what: str, name: str, target: Target, as_json: bool) -> None:
    async with gateway.evaluator() as evaluator:
        await write_records(target, _records(evaluator, what, name), as_json)


async def write_records(target: Target, found: AsyncIterator[Record], as_json: bool) -> None:
    path, form = target.path, target.form
    form = form or (Path(path.name.lower().removesuffix(".gz")).suffix[1:] if path else "jsonl")
    if form not in _WRITERS:
        raise invalid(f"{path}: the name must end in .csv or .jsonl, or else give --format")
    if not path:
        if as_json and form == "csv":
            raise invalid("--json and --format csv cannot share standard output")
        await _WRITERS[form](found, _standard_output(form))
        return
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    encoding = CSV_ENCODING if form == "csv" else "utf-8"
    with (
        drafted(path, replace=target.replace) as draft,
        opener(draft, "wt", encoding=encoding, newline="") as file,
    ):
        count = await _WRITERS[form](_with_bar(found), file)
    if as_json:
        print_json({"path": str(path), "rows": count})
    else:
        print_note(f"Wrote {count} rows to {path}.")


def _standard_output(form: str) -> Writable:
    if sys.stdout.isatty():
        return _Screen()
    # A file may be opened in a spreadsheet, while a pipe leads to a program.
    if form == "csv" and isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.seekable():
        sys.stdout.reconfigure(encoding=CSV_ENCODING, newline="")
    return sys.stdout


async def _records(evaluator: AsyncEvaluator, what: str, name: str) -> AsyncIterator[Record]:
    if what == "prompts":
        async for prompt in evaluator.list_prompts(name):
            yield records.prompt_record(prompt)
    elif what in ("outputs", "results"):
        run = await evaluator.get_run(name)
        if run.job.state != JOB_STATE_SUCCEEDED:
            print_note(f"The run {name} is not finished, so this is only part of its {what}.")
        if what == "results":
            for record in records.comparison_records(run):
                yield record
            return
        async for row in evaluator.list_run_rows(name):
            for record in records.output_records(run, row):
                yield record
    else:
        async for record in listed(evaluator, what):
            yield record


async def _with_bar(found: AsyncIterator[Record]) -> AsyncIterator[Record]:
    with progress_bar() as progress:
        bar = progress.add_task("Exporting", total=None)
        async for record in found:
            yield record
            progress.advance(bar)
