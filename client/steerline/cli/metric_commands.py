"""The arguments of the commands that score text and measure models."""

from typing import Annotated

import typer
from typer import Argument, Option

from steerline.cli.options import (
    Address,
    Columns,
    Encoding,
    File,
    Json,
    MetricPlugins,
    Metrics,
    Model,
    Name,
    find_gateway,
    open_table,
    run,
)

app = typer.Typer()


@app.command()
def metrics(
    name: Annotated[str | None, Argument(help="Describe this metric alone.")] = None,
    as_json: Json = False,
    address: Address = None,
    metric_plugins: MetricPlugins = None,
) -> None:
    """List the metrics, with their scores and parameters."""
    from steerline.cli import scoring

    run(scoring.print_metrics(find_gateway(address, metric_plugins=metric_plugins), name, as_json))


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

    gateway = find_gateway(address, metric_plugins=metric_plugins)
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
    """Measure a language model on a table of held-out text."""
    from steerline.cli import scoring

    table, spec = open_table(file, encoding, columns), f"language_model:model={model}"
    run(scoring.score(find_gateway(address).serving([model]), table, [spec], as_json))


@app.command()
def similarity(
    text: Name, model: Model = None, as_json: Json = False, address: Address = None
) -> None:
    """Show the token-similarity matrix of a text under a model."""
    from steerline.cli import scoring

    gateway = find_gateway(address).serving([model] if model else [])
    run(scoring.print_similarity(gateway, text, model, as_json))
