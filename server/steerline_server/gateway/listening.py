"""Claims the gateway's address, with or without TLS."""

import errno
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import grpc

from steerline.addresses import TLS_SCHEME, host_and_port, socket_path
from steerline.listening import claim_port, family_of, read_tls_pair, unusable


def require_free(address: str) -> None:
    """Fails with the system's own reason, which gRPC would hide, if the address cannot be used."""
    if not (path := socket_path(address)):
        claim_port(address).close()
        return
    try:
        _probe_path(path)
    except OSError as error:
        raise unusable(address, os.strerror(error.errno) if error.errno else str(error)) from None


@contextmanager
def reserved_port(host: str) -> Iterator[int]:
    """A port for another program to listen on. Meanwhile, the system gives it to no one else."""
    with socket.socket(family_of(host)) as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind((host, 0))
        yield holder.getsockname()[1]


def load_tls(certificate: Path | None, key: Path | None) -> grpc.ServerCredentials | None:
    if not (certificate and key):
        return None
    # Checked first, since gRPC would say only that it cannot bind.
    return grpc.ssl_server_credentials([read_tls_pair(certificate.expanduser(), key.expanduser())])


def bind(server: grpc.aio.Server, address: str, tls: grpc.ServerCredentials | None) -> str:
    """Returns the address for clients, which has the real port in place of 0."""
    try:
        if socket_path(address):
            server.add_insecure_port(address)
            return address
        # One IP: given `localhost`, gRPC is content with either of its two.
        host, port = host_and_port(address)
        host = f"[{host}]" if ":" in host else host
        if tls:
            return f"{TLS_SCHEME}{host}:{server.add_secure_port(f'{host}:{port}', tls)}"
        return f"{host}:{server.add_insecure_port(f'{host}:{port}')}"
    except RuntimeError:
        raise unusable(address, "it is taken or cannot be created") from None


def _probe_path(path: str) -> None:
    # gRPC replaces a socket file even while another server is behind it.
    with socket.socket(socket.AF_UNIX) as probe:
        if probe.connect_ex(path) == 0:
            raise OSError(errno.EADDRINUSE, path)
