"""All the commands. Each imports its work when it runs, so that `--help` starts fast."""

from typing import Annotated

import typer

from steerline.cli import (
    controller_commands,
    experiment_commands,
    generation_commands,
    key_commands,
    metric_commands,
    query_commands,
    run_commands,
    server_commands,
    stored_commands,
    study_commands,
)

app = typer.Typer(
    help="Controllable text generation, and which method is worth shipping.",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for module in (
    generation_commands,
    metric_commands,
    stored_commands,
    run_commands,
    controller_commands,
    study_commands,
    experiment_commands,
    query_commands,
    server_commands,
    key_commands,
):
    app.add_typer(module.app)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("steerline"))
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass
