"""Starts and stops the dashboard's web server."""

import asyncio
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import streamlit as st
import uvicorn
from starlette.middleware import Middleware
from streamlit.web.bootstrap import load_config_options

from steerline.addresses import is_local
from steerline.errors import invalid
from steerline.listening import check_exposure, claim_port, is_listenable, read_tls_pair
from steerline.wording import shown
from steerline_dashboard import app, gateway
from steerline_dashboard.rate import routes as rating
from steerline_dashboard.ui.failures import show_failure
from steerline_dashboard.web import settings, signing_in
from steerline_dashboard.web.own_site import OwnSiteOnly

ROUTES = [*signing_in.ROUTES, *rating.ROUTES]


@dataclass
class Dashboard:
    """Its address is checked and taken at once, so that a fault shows before any model loads."""

    listen: str
    tls_certificate: Path | None = None
    tls_key: Path | None = None
    behind_tls_proxy: bool = False

    def __post_init__(self) -> None:
        if not is_listenable(self.listen):
            raise invalid(f"listen: must be HOST:PORT; got {shown(self.listen)}")
        check_exposure(self.listen, self.tls_certificate, self.tls_key, self.behind_tls_proxy)
        if self.tls_certificate and self.tls_key:
            read_tls_pair(self.tls_certificate, self.tls_key)
        self._socket = claim_port(self.listen)
        # Inherited by each connection, whose small replies would otherwise wait 40 ms.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        scheme, host = "https" if self.tls_key else "http", self.listen.rpartition(":")[0]
        self.url = f"{scheme}://{host}:{self._socket.getsockname()[1]}"

    @property
    def is_public(self) -> bool:
        return self.behind_tls_proxy or not is_local(self.listen)

    @asynccontextmanager
    async def serving(self, address: str, label: str = "") -> AsyncIterator[None]:
        """Serves the pages of the gateway at `address`. A process can do so once."""
        gateway.configure(gateway.Site(address, self.is_public, label))
        gateway.client_for("")  # Refuses a malformed address now, and not on each page.
        import_module("pandas")  # The first chart would otherwise wait half a second for it.
        server = _Server(self._config())
        running = asyncio.create_task(server.serve([self._socket]))
        try:
            while not (server.started or running.done()):
                await asyncio.sleep(0.01)
            yield
        finally:
            server.should_exit = True
            await running

    def _config(self) -> uvicorn.Config:
        pages = st.App(
            app.main,
            routes=ROUTES,
            middleware=[Middleware(OwnSiteOnly)],
            on_script_error=show_failure,
        )
        load_config_options(settings.STREAMLIT)
        return uvicorn.Config(
            pages,
            ssl_certfile=self.tls_certificate,
            ssl_keyfile=self.tls_key,
            ws="websockets-sansio",
            ws_per_message_deflate=False,
            log_level="warning",
            timeout_graceful_shutdown=2,
        )


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The command handles them, since it has a gateway to stop too."""
        yield
