"""The rules on where to listen, which a gateway and a dashboard share."""

import os
import socket
import ssl
from pathlib import Path

from steerline.addresses import has_port, host_and_port, is_local, socket_path
from steerline.errors import SteerlineError, invalid, unable
from steerline.wording import shown


def is_listenable(address: str) -> bool:
    """Whether it is `HOST:PORT`, with no scheme."""
    return "/" not in address and has_port(address)


def family_of(host: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in host else socket.AF_INET


def check_exposure(address: str, certificate: Path | None, key: Path | None, proxy: bool) -> None:
    if bool(certificate) != bool(key):
        raise invalid("tls_certificate and tls_key: give both or neither")
    if key and socket_path(address):
        raise invalid("tls_certificate: has no effect on a unix socket")
    if not (is_local(address) or key or proxy):
        raise invalid(
            "listen: must be a loopback address, unless --tls-certificate and --tls-key, or "
            f"--behind-tls-proxy, are given; got {shown(address)}"
        )


def read_tls_pair(certificate: Path, key: Path) -> tuple[bytes, bytes]:
    """The key and the certificate, if they belong together."""
    try:
        pair = key.read_bytes(), certificate.read_bytes()
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password="")
    except ssl.SSLError:
        rule = "must be a PEM certificate and its own private key, with no passphrase"
        raise invalid(f"{certificate} and {key}: {rule}") from None
    except OSError as error:
        raise invalid(f"{error.filename}: {error.strerror}") from None
    return pair


def claim_port(address: str) -> socket.socket:
    host, port = host_and_port(address)
    family = family_of(host)
    try:
        return socket.create_server((host, int(port)), family=family)
    except OSError as error:
        raise unusable(address, os.strerror(error.errno) if error.errno else str(error)) from None


def unusable(address: str, reason: str) -> SteerlineError:
    return unable(f"cannot listen on {address}: {reason}")
