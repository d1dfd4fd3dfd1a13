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


def channel_options(address: str) -> list[tuple[str, int]]:
    """For a gRPC channel to a gateway or to Triton."""
    return [
        # A server bounds a reply through its request; 64 long texts can pass gRPC's 4 MiB.
        ("grpc.max_receive_message_length", -1),
        ("grpc.enable_http_proxy", int(not is_local(address))),
        # gRPC's default leaves a restarted server unnoticed for up to two minutes.
        ("grpc.max_reconnect_backoff_ms", 2000),
        # A shared connection would keep the long back-off of earlier attempts.
        ("grpc.use_local_subchannel_pool", 1),
    ]
