"""The arguments of `steerline experiments`."""

import typer

app = typer.Typer()
