"""Finds a command's gateway: the one at its address, or one that the server package starts."""

import os
import tempfile
from collections.abc import AsyncIterator, Iterable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from importlib.metadata import entry_points
from typing import Any, cast

from steerline.catalogue import Catalogue
from steerline.client import AsyncClient
from steerline.credentials import Credentials
from steerline.errors import invalid, unable
from steerline.evaluator import AsyncEvaluator
from steerline.requests import Options, build_request, knows_methods
from steerline.wording import install_advice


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
        from_server("check_request")(build_request(built_in, prompt, options), built_in)

    def connect_to_all(self) -> AbstractAsyncContextManager[AsyncClient]:
        """A private gateway starts an engine only if it has been told to load a model."""
        return self.connect(None if self.models else "evaluator")

    @asynccontextmanager
    async def evaluator(self) -> AsyncIterator[AsyncEvaluator]:
        async with self.connect("evaluator") as client:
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
            async with from_server("open_gateway")(**self._settings, **settings) as address:
                yield address


def from_server(name: str) -> Any:
    try:
        return entry_points(group="steerline.server")[name].load()
    except (KeyError, ModuleNotFoundError):
        raise unable(
            "this needs more than is installed: pass --address to call a gateway, "
            f"or {install_advice('all')}"
        ) from None
