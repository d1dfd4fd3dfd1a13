"""The arguments of `steerline generate`, `methods` and `models`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from steerline.cli.options import (
    Address,
    Chat,
    Columns,
    Encoding,
    Json,
    MaxTokens,
    Methods,
    MinTokens,
    Model,
    Models,
    Plugins,
    Precision,
    System,
    find_gateway,
    open_table,
    run,
)

app = typer.Typer()


@app.command()
def generate(
    prompt: Annotated[str | None, Argument(help="The text to continue.")] = None,
    table: Annotated[
        Path | None,
        Option("--input", help="A CSV, TSV, JSON Lines or xlsx file with a prompt column."),
    ] = None,
    methods: Methods = None,
    model: Model = None,
    max_tokens: MaxTokens = None,
    min_tokens: MinTokens = None,
    variant: Annotated[
        str | None, Option(help="A stored variant, in place of the four options above.")
    ] = None,
    experiment: Annotated[
        str | None, Option(help="With --user, an experiment whose arm picks the variant.")
    ] = None,
    user: Annotated[str | None, Option(help="The user's id in that experiment.")] = None,
    n: Annotated[int | None, Option("--n", "-n", help="How many texts for a prompt.")] = None,
    seed: Annotated[int | None, Option(min=0, help="Fixes the random draws.")] = None,
    idempotency_key: Annotated[
        str | None,
        Option(help="A repeat with this key gets the first result; with --input, row by row."),
    ] = None,
    chat: Chat = False,
    system: System = None,
    timeout: Annotated[
        float | None, Option(min=0, max=10**6, help="Seconds for each request.")
    ] = None,
    concurrency: Annotated[int, Option(min=1, help="Requests in flight for --input.")] = 32,
    columns: Columns = None,
    encoding: Encoding = None,
    as_json: Json = False,
    address: Address = None,
    plugins: Plugins = None,
    precision: Precision = None,
) -> None:
    """Write text for a prompt, or for each row of a table."""
    from steerline.cli import generation

    own_models = [model] if model and not address else None
    job = generation.Job(
        find_gateway(address, models=own_models, plugins=plugins, precision=precision),
        {
            "methods": methods,
            "model": model if address or variant or experiment or idempotency_key else None,
            "variant": variant,
            "experiment": experiment,
            "user_id": user,
            "max_tokens": max_tokens,
            "min_tokens": min_tokens,
            "n": n,
            "seed": seed,
            "idempotency_key": idempotency_key,
        },
        chat=chat,
        system=system,
        timeout=timeout,
    )
    if prompt is not None and table is None:
        run(generation.generate_one(job, prompt, as_json=as_json))
    elif table is not None and prompt is None:
        run(generation.generate_table(job, open_table(table, encoding, columns), concurrency))
    else:
        raise typer.BadParameter("give either a prompt or --input FILE")


@app.command()
def methods(
    name: Annotated[str | None, Argument(help="Describe this method alone.")] = None,
    as_json: Json = False,
    address: Address = None,
    plugins: Plugins = None,
) -> None:
    """List the methods, with their parameters, ranges and defaults."""
    from steerline.cli import listings

    run(listings.print_methods(find_gateway(address, plugins=plugins), name, as_json=as_json))


@app.command()
def models(as_json: Json = False, address: Address = None, models: Models = None) -> None:
    """List the served models and what they are doing."""
    from steerline.cli import listings

    run(listings.print_models(find_gateway(address, models=models), as_json=as_json))
