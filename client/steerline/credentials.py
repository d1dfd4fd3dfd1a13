"""What a client shows to a gateway, and how it knows the gateway."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import grpc

from steerline.addresses import TLS_SCHEME, is_local
from steerline.errors import invalid, unable
from steerline.v1.roles_pb2 import Role
from steerline.wording import enum_word


@dataclass(frozen=True)
class Credentials:
    api_key: str | None = field(default=None, repr=False)
    ca_file: Path | str | None = None
    """PEM certificates to trust at a `grpcs://` address, in place of the public authorities."""
    allow_plaintext: bool = False
    """Whether the key may go unencrypted to another machine."""

    @classmethod
    def from_environment(cls) -> Self:
        allowed = os.getenv("STEERLINE_ALLOW_PLAINTEXT", "").lower() in ("1", "true", "yes")
        return cls(os.getenv("STEERLINE_API_KEY"), os.getenv("STEERLINE_CA_FILE") or None, allowed)

    def metadata(self, address: str) -> tuple[tuple[str, str], ...]:
        """What each call to this address carries."""
        if not (key := (self.api_key or "").strip()):
            return ()
        if not re.fullmatch(r"[!-~]{1,256}", key):
            raise invalid("the API key has characters that no key has; copy it again")
        if not (address.startswith(TLS_SCHEME) or is_local(address) or self.allow_plaintext):
            raise unable(
                f"the API key would go unencrypted to {address}; use {TLS_SCHEME}{address}, "
                "or on a network that you trust, set STEERLINE_ALLOW_PLAINTEXT=1"
            )
        return (("authorization", f"Bearer {key}"),)

    def tls(self, address: str) -> grpc.ChannelCredentials | None:
        if not address.startswith(TLS_SCHEME):
            return None
        try:
            roots = Path(self.ca_file).expanduser().read_bytes() if self.ca_file else None
        except OSError as error:
            raise invalid(f"{self.ca_file}: {error.strerror}") from None
        if roots is not None and b"-----BEGIN CERTIFICATE-----" not in roots:
            raise invalid(f"{self.ca_file}: holds no certificate in PEM form")
        return grpc.ssl_channel_credentials(roots)


def role_in_words(role: Role.ValueType) -> str:
    return enum_word(Role, role)
