"""The arguments of the commands that start or check a server."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from steerline.cli import server_options as shared
from steerline.cli.options import (
    Address,
    Json,
    MetricPlugins,
    Models,
    Plugins,
    find_gateway,
    run,
)

app = typer.Typer()

_TRITON_ADDRESS = "127.0.0.1:8001"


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
    from steerline.cli import serving

    run(serving.serve(shared.given(context)), status_if_stopped=0)


@app.command()
def dashboard(
    listen: Annotated[
        str, Option(help="HOST:PORT. Beyond loopback, with keys and TLS.")
    ] = "127.0.0.1:8501",
    tls_certificate: shared.TlsCertificate = None,
    tls_key: shared.TlsKey = None,
    behind_tls_proxy: shared.BehindTlsProxy = None,
    address: Address = None,
    models: Models = None,
    plugins: Plugins = None,
    metric_plugins: MetricPlugins = None,
) -> None:
    """Compare methods, rate outputs and follow A/B tests in a browser."""
    from steerline.cli import serving

    gateway = find_gateway(address, models=models, plugins=plugins, metric_plugins=metric_plugins)
    listening = listen, tls_certificate, tls_key, bool(behind_tls_proxy)
    run(serving.serve_dashboard(gateway, *listening), status_if_stopped=0)


@app.command()
@shared.taking(shared.ENGINE | shared.SCORING)
def worker(
    context: typer.Context,
    broker: shared.Broker = None,
    triton: Annotated[
        str | None,
        Option(help="[grpcs://]HOST:PORT of `steerline triton`, among whose models --model picks."),
    ] = None,
    methods: Annotated[
        list[str] | None,
        Option("--method", help="Take only requests with this method, before others do. Repeats."),
    ] = None,
    skip_methods: Annotated[
        list[str] | None, Option("--skip-method", help="Take no request with this method. Repeats.")
    ] = None,
    only: Annotated[
        str | None, Option(help="Do one kind of work: generation, scoring or training.")
    ] = None,
    job_requests: shared.JobRequests = None,
    metrics_listen: shared.MetricsListen = None,
    **_: object,
) -> None:
    """Run a Celery worker that generates, scores and trains for every gateway on its broker.

    Each option can also be a variable, such as STEERLINE_BROKER or STEERLINE_MODELS.
    """
    from steerline.cli import serving

    run(serving.work(shared.given(context)), status_if_stopped=0)


@app.command()
def workers(
    address: Annotated[
        str, Option(envvar="STEERLINE_ADDRESS", help="The gateway, as [grpcs://]HOST:PORT.")
    ],
    as_json: Json = False,
) -> None:
    """List a gateway's workers, what each serves, and how much waits in their queues."""
    from steerline.cli import workers

    run(workers.print_workers(find_gateway(address), as_json=as_json))


@app.command()
@shared.taking(shared.ENGINE)
def triton(
    context: typer.Context,
    listen: Annotated[
        str, Option(help="HOST:PORT. Beyond loopback, with STEERLINE_TRITON_TOKEN and TLS.")
    ] = _TRITON_ADDRESS,
    tls_certificate: shared.TlsCertificate = None,
    tls_key: shared.TlsKey = None,
    behind_tls_proxy: shared.BehindTlsProxy = None,
    repository: Annotated[
        Path | None, Option(help="The model repository, if not the source tree's deploy/triton.")
    ] = None,
    **_: object,
) -> None:
    """Run the engine in NVIDIA's Triton, for `steerline worker --triton`.

    Each option after --repository, and those for TLS, can also be a variable, such as
    STEERLINE_MODELS.
    """
    from steerline.cli import serving

    run(serving.serve_triton(shared.given(context)), status_if_stopped=0)


@app.command()
def check_triton(
    address: Annotated[str, Argument(help="As [grpcs://]HOST:PORT.")] = _TRITON_ADDRESS,
) -> None:
    """Run an inference in a Triton, and fail unless its engine answers."""
    from steerline.cli import serving

    run(serving.check_triton(address))
