"""The arguments of `steerline triton` and `steerline check-triton`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from steerline.cli import server_options as shared
from steerline.cli.options import run

app = typer.Typer()

_ADDRESS = "127.0.0.1:8001"


@app.command()
@shared.taking(shared.ENGINE)
def triton(
    context: typer.Context,
    listen: Annotated[
        str, Option(help="HOST:PORT. Beyond loopback, with STEERLINE_TRITON_TOKEN and TLS.")
    ] = _ADDRESS,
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
    from steerline.cli import gateways

    run(gateways.serve_triton(shared.given(context)), status_if_stopped=0)


@app.command()
def check_triton(
    address: Annotated[str, Argument(help="As [grpcs://]HOST:PORT.")] = _ADDRESS,
) -> None:
    """Run an inference in a Triton, and fail unless its engine answers."""
    from steerline.cli import gateways

    run(gateways.check_triton(address))
