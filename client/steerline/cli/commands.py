"""The commands' arguments. Each imports its work when it runs, so that `--help` starts fast."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from steerline.cli import (
    controller_commands,
    dashboard_commands,
    experiment_commands,
    key_commands,
    metric_commands,
    query_commands,
    run_commands,
    stored_commands,
    study_commands,
    triton_commands,
    worker_commands,
)
from steerline.cli import server_options as shared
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
    open_table,
    run,
)

app = typer.Typer(
    help="Controllable text generation, and which method is worth shipping.",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for module in (
    dashboard_commands,
    metric_commands,
    stored_commands,
    run_commands,
    controller_commands,
    study_commands,
    experiment_commands,
    query_commands,
    key_commands,
    worker_commands,
    triton_commands,
):
    app.add_typer(module.app)


@app.command()
@shared.taking(shared.ENGINE | shared.SCORING)
def serve(
    context: typer.Context,
    listen: Annotated[
        str | None,
        Option(
            help="HOST:PORT (127.0.0.1:50051) or unix:PATH. Beyond loopback, with keys and TLS."
        ),
    ] = None,
    tls_certificate: shared.TlsCertificate = None,
    tls_key: shared.TlsKey = None,
    behind_tls_proxy: shared.BehindTlsProxy = None,
    broker: shared.Broker = None,
    metrics_listen: shared.MetricsListen = None,
    only: Annotated[str | None, Option(help="Run one service: generation or evaluator.")] = None,
    generator: Annotated[
        str | None, Option(help="With --only evaluator, the gateway that writes its text.")
    ] = None,
    home: Annotated[Path | None, Option(help="The default database's folder.")] = None,
    database: Annotated[str | None, Option(help="A postgresql:// or sqlite:/// URL.")] = None,
    job_requests: shared.JobRequests = None,
    job_lease_seconds: Annotated[
        float | None, Option(help="How long after its process dies a job may be taken over.")
    ] = None,
    checkpoint_seconds: Annotated[
        float | None, Option(help="The least time between a training's checkpoints.")
    ] = None,
    default_scorers: shared.DefaultScorers = None,
    **_: object,
) -> None:
    """Run a gateway and its evaluator, with an engine of its own unless there is a broker.

    Each option can also be a variable, such as STEERLINE_MAX_ROWS or STEERLINE_MODELS.
    """
    from steerline.cli import gateways

    run(gateways.serve(shared.given(context)), status_if_stopped=0)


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
    from steerline.cli import gateways, generation

    own_models = [model] if model and not address else None
    job = generation.Job(
        gateways.Gateway(address, models=own_models, plugins=plugins, precision=precision),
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
    from steerline.cli import gateways, listings

    run(listings.print_methods(gateways.Gateway(address, plugins=plugins), name, as_json=as_json))


@app.command()
def models(as_json: Json = False, address: Address = None, models: Models = None) -> None:
    """List the served models and what they are doing."""
    from steerline.cli import gateways, listings

    run(listings.print_models(gateways.Gateway(address, models=models), as_json=as_json))
