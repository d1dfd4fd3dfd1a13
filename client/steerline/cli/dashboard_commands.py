"""The arguments of `steerline dashboard`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from steerline.cli.options import Address, MetricPlugins, Models, Plugins, find_gateway, run

app = typer.Typer()


@app.command()
def dashboard(
    listen: Annotated[
        str, Option(help="HOST:PORT. Beyond loopback, with keys and TLS.")
    ] = "127.0.0.1:8501",
    tls_certificate: Annotated[Path | None, Option(help="The certificate chain, as PEM.")] = None,
    tls_key: Annotated[Path | None, Option(help="Its private key, as PEM.")] = None,
    behind_tls_proxy: Annotated[
        bool, Option(help="A proxy ends TLS for other machines, so require keys.")
    ] = False,
    address: Address = None,
    models: Models = None,
    plugins: Plugins = None,
    metric_plugins: MetricPlugins = None,
) -> None:
    """Compare methods, rate outputs and follow A/B tests in a browser."""
    from steerline.cli import gateways

    gateway = find_gateway(address, models=models, plugins=plugins, metric_plugins=metric_plugins)
    listening = listen, tls_certificate, tls_key, behind_tls_proxy
    run(gateways.serve_dashboard(gateway, *listening), status_if_stopped=0)
