"""The arguments of the commands on runs and jobs."""

from typing import Annotated

import typer
from typer import Argument, Option

from steerline.cli.options import (
    Address,
    Json,
    MetricPlugins,
    Metrics,
    Name,
    Plugins,
    Precision,
    Wait,
    find_gateway,
    require_server_unless,
    run,
)
from steerline.cli.stored_commands import run_delete, run_list

app = typer.Typer()
runs = typer.Typer(help="Compare variants on a prompt set.")
jobs = typer.Typer(help="Long work, such as a run's.")
app.add_typer(runs, name="runs")
app.add_typer(jobs, name="jobs")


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
    wait: Wait = True,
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
    require_server_unless(wait, address)
    lists = {"variants": compared or [], "metrics": metrics or []}
    request: dict[str, object] = {"name": name, "prompt_set": prompt_set, "base_run": base_run}
    request |= {"baseline": baseline, "samples": samples, "seed": seed, **lists}
    gateway = find_gateway(
        address, plugins=plugins, metric_plugins=metric_plugins, precision=precision
    )
    run(running.create_run(gateway, request, wait, as_json))


@runs.command("list")
def list_runs(as_json: Json = False, address: Address = None) -> None:
    """List the runs, the newest first."""
    run_list("runs", address, as_json)


@runs.command("show")
def show_run(name: Name, as_json: Json = False, address: Address = None) -> None:
    """Show a run's comparison table."""
    from steerline.cli import running

    run(running.show_run(find_gateway(address), name, as_json))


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

    run(running.show_outputs(find_gateway(address), name, failed, limit, as_json))


@runs.command("delete")
def delete_run(name: Name, as_json: Json = False, address: Address = None) -> None:
    """Delete a run, with the outputs that it generated."""
    run_delete("run", name, address, as_json)


@jobs.command("list")
def list_jobs(as_json: Json = False, address: Address = None) -> None:
    """List the jobs and their progress, the newest first."""
    run_list("jobs", address, as_json)


@jobs.command("show")
def show_job(name: Name, as_json: Json = False, address: Address = None) -> None:
    """Show one job."""
    from steerline.cli import jobs

    run(jobs.show(find_gateway(address), name, as_json))


@jobs.command("cancel")
def cancel_job(name: Name, as_json: Json = False, address: Address = None) -> None:
    """Stop a job, and keep what it has done."""
    from steerline.cli import jobs

    run(jobs.cancel(find_gateway(address), name, as_json))


@jobs.command("wait")
def wait_for_job(name: Name, as_json: Json = False, address: Address = None) -> None:
    """Follow a job to its end."""
    from steerline.cli import jobs

    run(jobs.wait(find_gateway(address), name, as_json))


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
    from steerline.cli import jobs

    gateway = find_gateway(
        address, plugins=plugins, metric_plugins=metric_plugins, precision=precision
    )
    run(jobs.resume(gateway, name, as_json))
