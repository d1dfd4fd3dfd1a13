"""Serves a process's metrics and health over HTTP."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from wsgiref.types import StartResponse, WSGIEnvironment

from prometheus_client import (
    REGISTRY,
    CollectorRegistry,
    Gauge,
    disable_created_metrics,
    make_wsgi_app,
    start_http_server,
)

from steerline.addresses import has_port, host_and_port
from steerline.errors import invalid, unable
from steerline.wording import shown
from steerline_workers.hosts.base import Host
from steerline_workers.telemetry.metrics import Loads


class Monitor:
    """What is served at `/metrics` and `/health`. At first, the process is not healthy."""

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        self.registry.register(REGISTRY)
        self._healthy = False
        meaning = "1 while this process can serve."
        health = Gauge("steerline_healthy", meaning, registry=self.registry)
        health.set_function(lambda: self._healthy)
        self._metrics = make_wsgi_app(self.registry)

    def watch(self, host: Host) -> None:
        self.registry.register(Loads(host))

    def set_health(self, healthy: bool) -> None:
        self._healthy = healthy

    def __call__(self, request: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
        if request["PATH_INFO"] != "/health":
            body: Iterable[bytes] = self._metrics(request, respond)
            return body
        status = "200 OK" if self._healthy else "503 Service Unavailable"
        respond(status, [("Content-Type", "text/plain")])
        return [f"{status}\n".encode()]


@contextmanager
def monitored(address: str | None) -> Iterator[Monitor]:
    """With no address, nothing is served."""
    monitor = Monitor()
    if not address:
        yield monitor
        return
    if not has_port(address):
        raise invalid(f"metrics_listen: must be HOST:PORT; got {shown(address)}")
    disable_created_metrics()
    host, port = host_and_port(address)
    try:
        server, _ = start_http_server(int(port), host)
    except OSError as error:
        raise unable(f"metrics_listen: cannot listen on {address}: {error.strerror}") from None
    server.set_app(monitor)
    try:
        yield monitor
    finally:
        server.shutdown()
        server.server_close()
