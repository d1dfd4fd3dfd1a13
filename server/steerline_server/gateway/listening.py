"""Claims the gateway's address, with or without TLS."""

import errno
import os
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import grpc

from steerline.addresses import TLS_SCHEME, host_and_port, socket_path
from steerline.errors import SteerlineError, invalid


def require_free(address: str) -> None:
    """Fails with the system's own reason, which gRPC would hide, if the address cannot be used."""
    try:
        if path := socket_path(address):
            _probe_path(path)
        else:
            host, port = host_and_port(address)
            socket.create_server((host, int(port)), family=_family(host)).close()
    except OSError as error:
        raise _unusable(address, os.strerror(error.errno) if error.errno else str(error)) from None


@contextmanager
def reserved_port(host: str) -> Iterator[int]:
    """A port for another program to listen on. Meanwhile, the system gives it to no one else."""
    with socket.socket(_family(host)) as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind((host, 0))
        yield holder.getsockname()[1]


def load_tls(certificate: Path | None, key: Path | None) -> grpc.ServerCredentials | None:
    if not (certificate and key):
        return None
    certificate, key = certificate.expanduser(), key.expanduser()
    try:
        pair = key.read_bytes(), certificate.read_bytes()
        # gRPC would say only that it cannot bind.
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password="")
    except ssl.SSLError:
        rule = "must be a PEM certificate and its own private key, with no passphrase"
        raise invalid(f"{certificate} and {key}: {rule}") from None
    except OSError as error:
        raise invalid(f"{error.filename}: {error.strerror}") from None
    return grpc.ssl_server_credentials([pair])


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
        raise _unusable(address, "it is taken or cannot be created") from None


def _family(host: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in host else socket.AF_INET


def _probe_path(path: str) -> None:
    # gRPC replaces a socket file even while another server is behind it.
    with socket.socket(socket.AF_UNIX) as probe:
        if probe.connect_ex(path) == 0:
            raise OSError(errno.EADDRINUSE, path)


def _unusable(address: str, reason: str) -> SteerlineError:
    message = f"cannot listen on {address}: {reason}"
    return SteerlineError(grpc.StatusCode.FAILED_PRECONDITION, message)
