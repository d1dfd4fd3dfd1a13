"""The commands that start a gateway, a dashboard, a worker or Triton."""

import asyncio
import gc
from importlib.metadata import entry_points
from typing import Any

from steerline.cli.gateways import Gateway, from_server
from steerline.cli.terminal import print_text
from steerline.errors import unable
from steerline.wording import install_advice

_OBJECTS_BETWEEN_COLLECTIONS = 2000


async def serve(settings: dict[str, Any]) -> None:
    """Serves until it is cancelled."""
    async with from_server("open_gateway")(**settings) as address:
        # Every call in flight waits out a collection, so each must have few objects to walk.
        gc.freeze()
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        print_text(f"Listening on {address}")
        await asyncio.Event().wait()


async def serve_dashboard(gateway: Gateway, *listening: object) -> None:
    """Serves until it is cancelled."""
    try:
        dashboard = entry_points(group="steerline.dashboard")["dashboard"].load()(*listening)
    except (KeyError, ModuleNotFoundError):
        raise unable(f"the dashboard is not installed: {install_advice('dashboard')}") from None
    # Others can reach the pages, so their gateway asks for keys as one in their place would.
    settings = {"tls_certificate": "", "tls_key": "", "behind_tls_proxy": dashboard.is_public}
    settings["log_level"] = "warning"
    async with gateway.opened(**settings) as address, dashboard.serving(address):
        print_text(f"The dashboard is at {dashboard.url}")
        await asyncio.Event().wait()


async def work(settings: dict[str, Any]) -> None:
    async with from_server("open_worker")(**settings) as worker:
        print_text(f"Ready as {worker.name}")
        await worker.serve()


async def serve_triton(settings: dict[str, Any]) -> None:
    def announce(address: str) -> None:
        print_text(f"Listening on {address}")

    await from_server("serve_triton")(announce, **settings)


async def check_triton(address: str) -> None:
    greeting = await from_server("check_triton")(address)
    print_text(f"Serving {', '.join(model.name for model in greeting.models)}")
