"""Finds a command's gateway: the one at its address, or one that the server package starts."""

import asyncio
import gc
import os
import tempfile
from collections.abc import AsyncIterator, Iterable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from importlib.metadata import entry_points
from typing import Any, cast

from grpc import StatusCode

from steerline.catalogue import Catalogue
from steerline.cli.terminal import print_text
from steerline.client import AsyncClient
from steerline.credentials import Credentials
from steerline.errors import SteerlineError, invalid, unable
from steerline.evaluator import AsyncEvaluator
from steerline.requests import Options, build_request, knows_methods

_OBJECTS_BETWEEN_COLLECTIONS = 2000


class Gateway:
    """The gateway at `address`; without one, a private gateway with the given settings."""

    def __init__(self, address: str | None, **settings: object) -> None:
        self.address = address
        self._settings = {name: value for name, value in settings.items() if value}

    @property
    def may_have_plugins(self) -> bool:
        return bool(self.address or "plugins" in self._settings or os.getenv("STEERLINE_PLUGINS"))

    @property
    def models(self) -> list[str]:
        """Those that a private gateway has been told to load."""
        return cast(list[str], self._settings.get("models", []))

    def serving(self, models: Iterable[str]) -> "Gateway":
        """The same gateway, which loads these models if it is private."""
        if self.address:
            return self
        return Gateway(None, **self._settings | {"models": list(models)})

    def check_early(self, prompt: str | None, options: Options) -> None:
        """Refuses what it can of a bad request before a private gateway loads its model."""
        # Which `n` suits a variant depends on its search, which only the gateway looks up.
        if self.address or options.get("variant"):
            return
        built_in = Catalogue()
        if self.may_have_plugins and not knows_methods(built_in, options):
            # A plug-in's parameters, and so the request as a whole, are known only once it loads.
            specs = options.get("methods") or ()
            known = [spec for spec in specs if knows_methods(built_in, {"methods": [spec]})]
            options = options | {"methods": known, "n": None}
        _from_server("check_request")(build_request(built_in, prompt, options), built_in)

    def connect_to_all(self) -> AbstractAsyncContextManager[AsyncClient]:
        """A private gateway starts an engine only if it has been told to load a model."""
        return self.connect(None if self.models else "evaluator")

    @asynccontextmanager
    async def evaluator(self, *, engine: bool = False) -> AsyncIterator[AsyncEvaluator]:
        """A private gateway starts no engine unless it is asked to."""
        async with self.connect(None if engine else "evaluator") as client:
            yield client.evaluator

    @asynccontextmanager
    async def connect(self, only: str | None = "generation") -> AsyncIterator[AsyncClient]:
        async with (
            self.opened(private=True, only=only) as address,
            AsyncClient(address, Credentials.from_environment()) as client,
        ):
            yield client

    @asynccontextmanager
    async def opened(self, **settings: object) -> AsyncIterator[str]:
        """Yields the address. The arguments are more settings for a private gateway."""
        if self.address and self._settings:
            option = next(iter(self._settings)).removesuffix("s").replace("_", "-")
            raise invalid(f"--{option} has no effect with an address; give it to `steerline serve`")
        if self.address:
            yield self.address
            return
        # Only this user can enter the folder, so no one else can reach the socket.
        with tempfile.TemporaryDirectory(prefix="steerline-") as folder:
            settings |= {"listen": f"unix:{folder}/socket", "drain_seconds": 0}
            async with _from_server("open_gateway")(**self._settings, **settings) as address:
                yield address


async def serve(settings: dict[str, Any]) -> None:
    """Serves until it is cancelled."""
    async with _from_server("open_gateway")(**settings) as address:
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
        advice = "run `pip install '.[dashboard]'` in the repository"
        raise unable(f"the dashboard is not installed: {advice}") from None
    # Others can reach the pages, so their gateway asks for keys as one in their place would.
    settings = {"tls_certificate": "", "tls_key": "", "behind_tls_proxy": dashboard.is_public}
    settings["log_level"] = "warning"
    async with gateway.opened(**settings) as address, dashboard.serving(address):
        print_text(f"The dashboard is at {dashboard.url}")
        await asyncio.Event().wait()


async def work(settings: dict[str, Any]) -> None:
    async with _from_server("open_worker")(**settings) as worker:
        print_text(f"Ready as {worker.name}")
        await worker.serve()


async def serve_triton(settings: dict[str, Any]) -> None:
    def announce(address: str) -> None:
        print_text(f"Listening on {address}")

    await _from_server("serve_triton")(announce, **settings)


async def check_triton(address: str) -> None:
    greeting = await _from_server("check_triton")(address)
    print_text(f"Serving {', '.join(model.name for model in greeting.models)}")


def _from_server(name: str) -> Any:
    try:
        return entry_points(group="steerline.server")[name].load()
    except (KeyError, ModuleNotFoundError):
        raise SteerlineError(
            StatusCode.FAILED_PRECONDITION,
            "only the client is installed: pass --address to call a gateway, "
            "or run `pip install '.[all]'` in the repository",
        ) from None
