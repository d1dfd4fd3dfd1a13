"""The arguments of the commands that compare methods. Each imports its work when it runs."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from steerline.cli.options import (
    Address,
    Chat,
    Columns,
    Encoding,
    File,
    Json,
    MaxTokens,
    Methods,
    MetricPlugins,
    MinTokens,
    Model,
    Plugins,
    Precision,
    System,
    open_table,
    run,
)

if TYPE_CHECKING:
    from steerline.cli.gateways import Gateway

app = typer.Typer()
variants = typer.Typer(help="Named ways to make text, which never change.")
prompts = typer.Typer(help="Prompt sets.")
outputs = typer.Typer(help="Outputs of other systems.")
runs = typer.Typer(help="Compare variants on a prompt set.")
jobs = typer.Typer(help="Long work, such as a run's.")
app.add_typer(variants, name="variants")
app.add_typer(prompts, name="prompts")
app.add_typer(outputs, name="outputs")
app.add_typer(runs, name="runs")
app.add_typer(jobs, name="jobs")

Name = Annotated[str, Argument(show_default=False)]
Metrics = Annotated[
    list[str] | None,
    Option(
        "--metric",
        help="As name or name:key=value; see `steerline metrics`. Repeats. "
        "By default, all that need no model and suit the data.",
    ),
]
Force = Annotated[bool, Option("--force", help="Delete its imported outputs too.")]


class Exported(StrEnum):
    OUTPUTS = "outputs"
    RESULTS = "results"
    PROMPTS = "prompts"
    VARIANTS = "variants"
    RUNS = "runs"
    JOBS = "jobs"


class Format(StrEnum):
    CSV = "csv"
    JSONL = "jsonl"


@variants.command("create")
def create_variant(
    name: Name,
    methods: Methods = None,
    model: Model = None,
    max_tokens: MaxTokens = None,
    min_tokens: MinTokens = None,
    chat: Chat = False,
    system: System = None,
    description: Annotated[str | None, Option(help="What it is for.")] = None,
    as_json: Json = False,
    address: Address = None,
    plugins: Plugins = None,
) -> None:
    """Store a model and its methods under a name."""
    from steerline.cli import stored

    recipe = {"methods": methods, "model": model, "max_tokens": max_tokens}
    recipe |= {"min_tokens": min_tokens, "chat": chat, "system": system, "description": description}
    run(stored.create_variant(_gateway(address, plugins=plugins), name, recipe, as_json))


@variants.command("list")
def list_variants(as_json: Json = False, address: Address = None) -> None:
    """List the variants, the newest first."""
    _list("variants", address, as_json)


@variants.command("show")
def show_variant(name: Name, as_json: Json = False, address: Address = None) -> None:
    """Show one variant."""
    from steerline.cli import stored

    run(stored.show_variant(_gateway(address), name, as_json))


@variants.command("delete")
def delete_variant(
    name: Name, force: Force = False, as_json: Json = False, address: Address = None
) -> None:
    """Delete a variant that no run uses."""
    _delete("variant", name, address, as_json, force=force)


@prompts.command("import")
def import_prompts(
    file: File,
    name: Annotated[str | None, Option(help="The set's name. By default, the file's.")] = None,
    columns: Columns = None,
    encoding: Encoding = None,
    as_json: Json = False,
    address: Address = None,
) -> None:
    """Store a table as a prompt set.

    It reads prompt, and any of id, references, source, required_words and target_label.
    """
    from steerline.cli import stored

    table = open_table(file, encoding, columns)
    run(stored.import_prompts(_gateway(address), table, name, as_json))


@prompts.command("list")
def list_prompt_sets(as_json: Json = False, address: Address = None) -> None:
    """List the prompt sets, the newest first."""
    _list("prompt sets", address, as_json)


@prompts.command("delete")
def delete_prompt_set(
    name: Name, force: Force = False, as_json: Json = False, address: Address = None
) -> None:
    """Delete a prompt set that no run uses."""
    _delete("prompt set", name, address, as_json, force=force)


@outputs.command("import")
def import_outputs(
    file: File,
    prompt_set: Annotated[str, Option("--prompts", help="The prompt set that they answer.")],
    variant: Annotated[
        str | None, Option(help="The system's name, unless the file has a variant column.")
    ] = None,
    columns: Columns = None,
    encoding: Encoding = None,
    as_json: Json = False,
    address: Address = None,
) -> None:
    """Store what another system wrote, so that a run can compare it.

    It reads text, and id or prompt to find each output's prompt.
    """
    from steerline.cli import stored

    table = open_table(file, encoding, columns)
    run(stored.import_outputs(_gateway(address), table, prompt_set, variant, as_json))


@runs.command("create")
def create_run(
    name: Annotated[str | None, Argument(help="By default, one is picked.")] = None,
    prompt_set: Annotated[str | None, Option("--prompts", help="A prompt set's name.")] = None,
    compared: Annotated[
        list[str] | None, Option("--variant", help="A variant's name, or references. Repeats.")
    ] = None,
    metrics: Metrics = None,
    baseline: Annotated[
        str | None, Option(help="The variant to compare with. By default, the first.")
    ] = None,
    samples: Annotated[int | None, Option(help="Outputs for each prompt (1).")] = None,
    seed: Annotated[int | None, Option(min=0, help="Fixes the random draws (0).")] = None,
    base_run: Annotated[
        str | None, Option("--from", help="A run whose prompts, variants and outputs to keep.")
    ] = None,
    wait: Annotated[bool, Option(help="Wait for the results.")] = True,
    as_json: Json = False,
    address: Address = None,
    plugins: Plugins = None,
    metric_plugins: MetricPlugins = None,
    precision: Precision = None,
) -> None:
    """Generate, score, and say which differences are real."""
    from steerline.cli import running

    if (prompt_set is None) == (base_run is None):
        raise typer.BadParameter("give either --prompts or --from")
    if not (wait or address):
        raise typer.BadParameter("--no-wait needs --address, since a server must do the work")
    lists = {"variants": compared or [], "metrics": metrics or []}
    request: dict[str, object] = {"name": name, "prompt_set": prompt_set, "base_run": base_run}
    request |= {"baseline": baseline, "samples": samples, "seed": seed, **lists}
    gateway = _gateway(address, plugins=plugins, metric_plugins=metric_plugins, precision=precision)
    run(running.create_run(gateway, request, wait, as_json))


@runs.command("list")
def list_runs(as_json: Json = False, address: Address = None) -> None:
    """List the runs, the newest first."""
    _list("runs", address, as_json)


@runs.command("show")
def show_run(name: Name, as_json: Json = False, address: Address = None) -> None:
    """Show a run's comparison table."""
    from steerline.cli import running

    run(running.show_run(_gateway(address), name, as_json))


@runs.command("outputs")
def show_outputs(
    name: Name,
    failed: Annotated[bool, Option("--failed", help="Only the outputs that failed.")] = False,
    limit: Annotated[int, Option(min=0, help="How many prompts; 0 is all.")] = 10,
    as_json: Json = False,
    address: Address = None,
) -> None:
    """Show a run's outputs side by side."""
    from steerline.cli import running

    run(running.show_outputs(_gateway(address), name, failed, limit, as_json))


@runs.command("delete")
def delete_run(name: Name, as_json: Json = False, address: Address = None) -> None:
    """Delete a run, with the outputs that it generated."""
    _delete("run", name, address, as_json)


@jobs.command("list")
def list_jobs(as_json: Json = False, address: Address = None) -> None:
    """List the jobs and their progress, the newest first."""
    _list("jobs", address, as_json)


@jobs.command("show")
def show_job(name: Name, as_json: Json = False, address: Address = None) -> None:
    """Show one job."""
    from steerline.cli import running

    run(running.show_job(_gateway(address), name, as_json))


@jobs.command("cancel")
def cancel_job(name: Name, as_json: Json = False, address: Address = None) -> None:
    """Stop a job, and keep what it has done."""
    from steerline.cli import running

    run(running.show_job(_gateway(address), name, as_json, cancel=True))


@jobs.command("wait")
def wait_for_job(name: Name, as_json: Json = False, address: Address = None) -> None:
    """Follow a job to its end."""
    from steerline.cli import running

    run(running.wait_for_job(_gateway(address), name, as_json))


@jobs.command("resume")
def resume_job(
    name: Name,
    as_json: Json = False,
    address: Address = None,
    plugins: Plugins = None,
    metric_plugins: MetricPlugins = None,
    precision: Precision = None,
) -> None:
    """Go on with a job that was interrupted, was cancelled or failed."""
    from steerline.cli import running

    gateway = _gateway(address, plugins=plugins, metric_plugins=metric_plugins, precision=precision)
    run(running.resume_job(gateway, name, as_json))


@app.command()
def export(
    what: Annotated[Exported, Argument(show_default=False)],
    name: Annotated[
        str | None, Argument(help="A run, for outputs and results; a prompt set, for prompts.")
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="A .csv or .jsonl file, gzipped if .gz follows.")
    ] = None,
    form: Annotated[
        Format | None, Option("--format", help="By default, as the file's name says, or jsonl.")
    ] = None,
    force: Annotated[bool, Option("--force", help="Replace the file if it exists.")] = False,
    as_json: Json = False,
    address: Address = None,
) -> None:
    """Write stored data as CSV or JSON Lines."""
    from steerline.cli import exporting

    if (name is None) == (what in (Exported.OUTPUTS, Exported.RESULTS, Exported.PROMPTS)):
        raise typer.BadParameter(f"export {what} {'takes no' if name else 'needs a'} name")
    if as_json and not output and form == Format.CSV:
        raise typer.BadParameter("--json and --format csv cannot share standard output")
    target = exporting.Target(output, form, force)
    run(exporting.export(_gateway(address), what, name or "", target, as_json))


@app.command()
def metrics(
    name: Annotated[str | None, Argument(help="Describe this metric alone.")] = None,
    as_json: Json = False,
    address: Address = None,
    metric_plugins: MetricPlugins = None,
) -> None:
    """List the metrics, with their scores and parameters."""
    from steerline.cli import scoring

    run(scoring.print_metrics(_gateway(address, metric_plugins=metric_plugins), name, as_json))


@app.command()
def score(
    file: File,
    metrics: Metrics = None,
    columns: Columns = None,
    encoding: Encoding = None,
    as_json: Json = False,
    address: Address = None,
    metric_plugins: MetricPlugins = None,
) -> None:
    """Score a table of outputs, with 95% intervals.

    It reads text, and any of references, source, prompt, required_words and target_label.
    """
    from steerline.cli import scoring

    gateway = _gateway(address, metric_plugins=metric_plugins)
    run(scoring.score(gateway, open_table(file, encoding, columns), metrics or [], as_json))


@app.command()
def measure(
    file: File,
    model: Annotated[
        str, Option(help="A served model or a scorer; with no address, any hub name or folder.")
    ],
    columns: Columns = None,
    encoding: Encoding = None,
    as_json: Json = False,
    address: Address = None,
) -> None:
    """Measure a language model on the held-out text in a table's text column."""
    from steerline.cli import scoring

    table, spec = open_table(file, encoding, columns), f"language_model:model={model}"
    run(scoring.score(_gateway(address).serving([model]), table, [spec], as_json))


@app.command()
def similarity(
    text: Name, model: Model = None, as_json: Json = False, address: Address = None
) -> None:
    """Show how alike a language model's states are at the tokens of a text."""
    from steerline.cli import scoring

    gateway = _gateway(address).serving([model] if model else [])
    run(scoring.print_similarity(gateway, text, model, as_json))


def _gateway(address: str | None, **settings: object) -> "Gateway":
    from steerline.cli.gateways import Gateway

    return Gateway(address, **settings)


def _list(what: str, address: str | None, as_json: bool) -> None:
    from steerline.cli import stored

    run(stored.print_list(_gateway(address), what, as_json))


def _delete(what: str, name: str, address: str | None, as_json: bool, **options: bool) -> None:
    from steerline.cli import stored

    run(stored.delete(_gateway(address), what, name, options, as_json))
