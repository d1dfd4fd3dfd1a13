"""Starts a gateway and the dashboard, on a store of their own that goes when they stop."""

import asyncio
import os
import tempfile
import webbrowser
from contextlib import AsyncExitStack
from functools import partial

import typer

from examples.demo import run, shop
from examples.demo.experiment import add_experiment
from examples.demo.study import add_study
from steerline import AsyncClient, Client, Credentials, SteerlineError
from steerline.cli import options
from steerline.cli.terminal import print_text
from steerline.v1.jobs_pb2 import JOB_STATE_SUCCEEDED
from steerline_dashboard.ui import links
from steerline_dashboard.web import signing_in
from steerline_dashboard.web.server import Dashboard
from steerline_server.gateway.server import open_gateway

LABEL = "Demo: nothing here is kept"


async def serve(listen: str, browser: bool) -> None:
    dashboard = Dashboard(listen)
    print_text("Starting. The first time, this downloads six models, about 2.3 GB in all.")
    async with AsyncExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="steerline-demo-"))
        gateway = open_gateway(
            log_level="warning",
            listen="127.0.0.1:0",
            models=[run.MODEL, shop.writer_base()],
            database=f"sqlite:///{folder}/demo.db",
            drain_seconds=0,
        )
        address = await stack.enter_async_context(gateway)
        async with AsyncClient(address) as keyless:
            key = (await keyless.access.create_key("demo", "admin")).secret
        client = stack.enter_context(Client(address, Credentials(key)))
        await asyncio.to_thread(run.start_run, client)
        await stack.enter_async_context(dashboard.serving(address, LABEL))
        start = dashboard.url + signing_in.link(key, links.url("runs", run=run.NAME))
        print_text(f"\nOpen the dashboard, which fills as the run goes on:\n  {start}\n")
        if browser:
            webbrowser.open(start)
        await _add_shop(client, dashboard.url)
        await _add_study_when_ready(client, dashboard.url)
        print_text("Ctrl-C stops the demo and deletes its data.")
        await asyncio.Event().wait()


async def _add_shop(client: Client, url: str) -> None:
    try:
        variants = await asyncio.to_thread(shop.add_shop, client)
        await asyncio.to_thread(add_experiment, client, shop.NAME, variants)
    except SteerlineError as error:
        print_text(f"There will be no experiment: {error}")
    else:
        path = links.url("queries", catalogue=shop.NAME)
        print_text(f"See four ways to suggest search queries, and their A/B test:\n  {url}{path}\n")


async def _add_study_when_ready(client: Client, url: str) -> None:
    """The visitor may cancel the run, and resume it later."""
    get_run = partial(asyncio.to_thread, client.evaluator.get_run, run.NAME)
    try:
        while (await get_run()).job.state != JOB_STATE_SUCCEEDED:
            await asyncio.sleep(1)
        path = await asyncio.to_thread(add_study, client, run.NAME, list(run.VARIANTS))
    except SteerlineError as error:
        print_text(f"There will be no study: {error}")
    else:
        print_text(f"The run is done. Rate its outputs as a rater would:\n  {url}{path}\n")


def main(listen: str = "127.0.0.1:8501", browser: bool = True) -> None:
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    options.run(serve(listen, browser), status_if_stopped=0)


if __name__ == "__main__":
    typer.run(main)
