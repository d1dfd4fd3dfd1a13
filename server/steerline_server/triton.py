"""`steerline triton`: turns an operator's settings into a supervised Triton."""

import os
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from steerline.addresses import TLS_SCHEME, host_and_port, socket_path
from steerline.errors import invalid, unable
from steerline_server.gateway import listening
from steerline_server.settings import load_settings
from steerline_workers.config import EngineConfig
from steerline_workers.hosts.triton.process import REPOSITORY, TritonOptions
from steerline_workers.hosts.triton.protocol import TOKEN_VARIABLE
from steerline_workers.hosts.triton.supervisor import supervise
from steerline_workers.telemetry import logs


async def serve_triton(
    announce: Callable[[str], None], repository: Path | str | None, **overrides: Any
) -> None:
    """Serves until it is cancelled. `announce` gets the address once the models are loaded."""
    settings = load_settings(**overrides, broker="")
    if socket_path(settings.listen):
        raise invalid("listen: must be HOST:PORT, since Triton has no unix sockets")
    if settings.is_public and not os.getenv(TOKEN_VARIABLE, "").strip():
        raise unable(f"serving beyond this machine needs a secret in {TOKEN_VARIABLE}")
    certificate, key = settings.tls_certificate, settings.tls_key
    listening.load_tls(certificate, key)
    tls = (certificate.expanduser(), key.expanduser()) if certificate and key else None
    listening.require_free(settings.listen)
    host, port = host_and_port(settings.listen)
    engine = EngineConfig(**{name: getattr(settings, name) for name in EngineConfig.model_fields})
    folder = Path(repository or REPOSITORY)
    logs.configure("triton", settings)
    with nullcontext(int(port)) if int(port) else listening.reserved_port(host) as number:
        options = TritonOptions(engine, host, number, tls, folder, settings.drain_seconds)
        await supervise(options, lambda: announce(f"{TLS_SCHEME if tls else ''}{options.address}"))
