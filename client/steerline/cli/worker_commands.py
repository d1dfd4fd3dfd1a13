"""The arguments of `steerline worker` and `steerline workers`."""

from typing import Annotated

import typer
from typer import Option

from steerline.cli import server_options as shared
from steerline.cli.options import Json, find_gateway, run

app = typer.Typer()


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
    from steerline.cli import gateways

    run(gateways.work(shared.given(context)), status_if_stopped=0)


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
