"""What an operator sets for a gateway and its engine, by argument or STEERLINE_* variable."""

import json
from typing import Any

from pydantic import Field, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from steerline.addresses import host_and_port, is_local, socket_path
from steerline.errors import invalid
from steerline.wording import shown
from steerline_workers.config import EngineConfig


class Settings(BaseSettings, EngineConfig):
    model_config = SettingsConfigDict(
        env_prefix="STEERLINE_", env_ignore_empty=True, enable_decoding=False
    )

    listen: str = "127.0.0.1:50051"
    """A loopback `HOST:PORT`, where port 0 takes a free one, or `unix:PATH`."""
    drain_seconds: float = Field(5, ge=0, allow_inf_nan=False)
    """How long running requests may take to finish when the gateway stops."""

    @field_validator("models", "plugins", mode="before")
    @classmethod
    def _split(cls, names: object) -> object:
        if not isinstance(names, str):
            return names
        return json.loads(names) if names[0] == "[" else [n.strip() for n in names.split(",")]

    @field_validator("listen")
    @classmethod
    def _local_only(cls, address: str) -> str:
        port = host_and_port(address)[1]
        if not (socket_path(address) or (":" in address and port.isdigit() and int(port) < 65536)):
            raise ValueError("must be HOST:PORT or unix:PATH")
        if not is_local(address):
            raise ValueError(
                "must be a loopback address such as 127.0.0.1:50051, or unix:PATH, "
                "because the gateway does not authenticate callers"
            )
        return address


def load_settings(**overrides: Any) -> Settings:
    """The environment's settings, under those `overrides` that are not None."""
    try:
        return Settings(**{name: value for name, value in overrides.items() if value is not None})
    except ValidationError as error:
        problem = error.errors()[0]
        name, reason = str(problem["loc"][0]), problem["msg"].removeprefix("Value error, ")
        source = f"STEERLINE_{name.upper()}" if overrides.get(name) is None else name
        raise invalid(f"{source}: {reason}; got {shown(problem['input'])}") from None
