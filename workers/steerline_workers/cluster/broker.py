"""Where Redis is, how to reach it safely, and the names that we use in it."""

import re
import ssl
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from grpc import StatusCode
from redis.asyncio import Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from steerline.errors import SteerlineError, invalid

PREFIX = "steerline:"
WORKERS_KEY = f"{PREFIX}workers"
ALL_GATEWAYS = f"{PREFIX}all-gateways"
ALL_WORKERS = f"{PREFIX}all-workers"
# After this long without an answer, Redis counts as gone.
TIMEOUT_SECONDS = 5
# How long a frozen or cut-off process counts as live. A killed one is gone at once.
LEASE_SECONDS = 8
# A gateway reads a claim at once, so a task may run for longer than its claim is kept.
CLAIM_SECONDS = 600

_TLS_FILES = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")
_FORM = "redis[s]://[[USER]:PASSWORD@]HOST[:PORT][/DB], with the password percent-encoded"


class BrokerUnavailable(SteerlineError):
    """Redis cannot be reached, or refuses us."""


class Broker:
    """No error of this class repeats the URL, which may hold a password."""

    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            self.port = parts.port or 6379
        except ValueError:
            raise invalid(f"broker: must be {_FORM}") from None
        is_plain = parts.hostname and re.fullmatch(r"/?\d*", parts.path) and not parts.fragment
        if parts.scheme not in ("redis", "rediss") or not is_plain:
            raise invalid(f"broker: must be {_FORM}")
        self.host, self.db = str(parts.hostname), int(parts.path.strip("/") or 0)
        self._username = unquote(parts.username or "") or None
        self._password = unquote(parts.password or "") or None
        self.celery_url = parts._replace(scheme="redis", query="").geturl()
        self.tls = _tls(parts.query) if parts.scheme == "rediss" else None
        if parts.query and not self.tls:
            raise invalid("broker: only a rediss:// URL takes parameters")

    def client(self, timeout: float | None = TIMEOUT_SECONDS) -> Redis:
        return Redis(
            host=self.host,
            port=self.port,
            db=self.db,
            username=self._username,
            password=self._password,
            ssl=bool(self.tls),
            **self.tls or {},
            socket_timeout=timeout,
            socket_connect_timeout=TIMEOUT_SECONDS,
            # A command that is sent again might act twice.
            retry=Retry(NoBackoff(), 0),
            protocol=2,
        )

    def unavailable(self, reason: object) -> BrokerUnavailable:
        reason = str(reason) or "it does not answer"
        message = f"cannot use the broker at {self.host}:{self.port}: {reason}"
        return BrokerUnavailable(StatusCode.UNAVAILABLE, message)


def announcement_key(address: str) -> str:
    return f"{address}:announcement"


def claim_key(task_id: str) -> str:
    """Holds the address of the one worker that may run the task."""
    return f"{PREFIX}claim:{task_id}"


def _tls(query: str) -> dict[str, Any]:
    files = dict(parse_qsl(query, keep_blank_values=True))
    for name, path in files.items():
        if name not in _TLS_FILES:
            raise invalid(f"broker: its only parameters are {', '.join(_TLS_FILES)}")
        if not Path(path).is_file():
            raise invalid(f"broker: {name} names no file")
    # Left to itself, Celery trusts any certificate.
    return {**files, "ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_check_hostname": True}
