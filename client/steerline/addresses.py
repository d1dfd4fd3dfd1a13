"""Gateway addresses: `HOST:PORT`, `grpcs://HOST:PORT` for TLS, or `unix:PATH`."""

import ipaddress

TLS_SCHEME = "grpcs://"


def socket_path(address: str) -> str | None:
    """The file behind a unix address, or None for any other."""
    scheme, _, path = address.partition(":")
    return path.removeprefix("//") if scheme == "unix" else None


def host_and_port(address: str) -> tuple[str, str]:
    host, _, port = address.removeprefix(TLS_SCHEME).rpartition(":")
    return "127.0.0.1" if host == "localhost" else host.strip("[]"), port


def has_port(address: str) -> bool:
    """Whether it is `HOST:PORT`, with or without the scheme of TLS."""
    host, port = host_and_port(address)
    return bool(host) and "/" not in host and port.isdecimal() and int(port) < 65536


def is_local(address: str) -> bool:
    """Whether only this machine can be at the other end. No name is looked up."""
    try:
        return ipaddress.ip_address(host_and_port(address)[0]).is_loopback
    except ValueError:
        return bool(socket_path(address))
