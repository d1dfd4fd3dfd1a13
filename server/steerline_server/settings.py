"""What an operator sets for a gateway and all behind it, by argument or STEERLINE_* variable."""

import json
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, PositiveInt, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from steerline.addresses import has_port, is_local, socket_path
from steerline.errors import invalid
from steerline.wording import shown
from steerline_evaluators.config import BUILT_IN_SCORERS, Kind, ScorerModel, ScoringConfig
from steerline_workers.config import EngineConfig


class Settings(BaseSettings, EngineConfig, ScoringConfig):
    model_config = SettingsConfigDict(
        env_prefix="STEERLINE_", env_ignore_empty=True, enable_decoding=False
    )

    listen: str = "127.0.0.1:50051"
    """`HOST:PORT`, where port 0 takes a free one, or `unix:PATH`."""
    tls_certificate: Path | None = None
    tls_key: Path | None = None
    behind_tls_proxy: bool = False
    """The operator's word that a proxy ends TLS. Other machines then reach even loopback."""
    drain_seconds: float = Field(5, ge=0, allow_inf_nan=False)
    """How long running requests may take to finish when the gateway stops."""
    only: Literal["generation", "evaluator"] | None = None
    """The one service to run. Unset, both."""
    generator: str | None = None
    """The gateway that writes text for an evaluator that runs alone."""
    home: Path = Path("~/.steerline")
    """The folder of the default database."""
    # Left out of dumps, which child processes get as an argument that all users can see.
    database: SecretStr | None = Field(None, exclude=True)
    """A PostgreSQL or SQLite URL."""
    job_requests: PositiveInt = 16
    """The most generation requests that all jobs together have in flight."""
    job_lease_seconds: float = Field(10, ge=1, le=3600)
    """How long after its process dies a job may be taken over."""

    @property
    def is_public(self) -> bool:
        return self.behind_tls_proxy or not is_local(self.listen)

    def scoring(self) -> ScoringConfig:
        """The scoring settings, under which a served model can be measured by its own name."""
        scorers = BUILT_IN_SCORERS | self.scorers
        known = {*scorers, *(scorer.path for scorer in scorers.values())}
        served = {
            name: ScorerModel(kind=Kind.LANGUAGE_MODEL, path=name, scripts=("Any",))
            for name in self.models
            if name not in known
        }
        fields = {name: getattr(self, name) for name in ScoringConfig.model_fields}
        if self.scorer_device == "auto" and self.device.startswith("cuda"):
            # Another GPU may be another engine's.
            fields["scorer_device"] = self.device
        return ScoringConfig.model_validate(fields | {"scorers": self.scorers | served})

    @field_validator("scorers", "default_scorers", mode="before")
    @classmethod
    def _from_json(cls, value: object) -> object:
        return json.loads(value) if isinstance(value, str) else value

    @field_validator("models", "plugins", "metric_plugins", mode="before")
    @classmethod
    def _split(cls, names: object) -> object:
        if not isinstance(names, str):
            return names
        return json.loads(names) if names[0] == "[" else [n.strip() for n in names.split(",")]

    @field_validator("tls_certificate", "tls_key", mode="before")
    @classmethod
    def _a_file(cls, path: object) -> object:
        if "-----" in str(path):
            # Not a ValueError, whose message would repeat the private key.
            raise invalid("tls_certificate and tls_key: must name files, not hold their content")
        return path or None

    @field_validator("listen")
    @classmethod
    def _an_address(cls, address: str) -> str:
        if not (socket_path(address) or ("/" not in address and has_port(address))):
            raise ValueError("must be HOST:PORT or unix:PATH")
        return address


def load_settings(**overrides: Any) -> Settings:
    """The environment's settings, under those `overrides` that are not None."""
    try:
        settings = Settings(
            **{name: value for name, value in overrides.items() if value is not None}
        )
    except ValidationError as error:
        problem = error.errors()[0]
        name, reason = str(problem["loc"][0]), problem["msg"].removeprefix("Value error, ")
        source = f"STEERLINE_{name.upper()}" if overrides.get(name) is None else name
        raise invalid(f"{source}: {reason}; got {shown(problem['input'])}") from None
    _check_tls(settings)
    return settings


def _check_tls(settings: Settings) -> None:
    if bool(settings.tls_certificate) != bool(settings.tls_key):
        raise invalid("tls_certificate and tls_key: give both or neither")
    if settings.tls_key and socket_path(settings.listen):
        raise invalid("tls_certificate: has no effect on a unix socket")
    if not (is_local(settings.listen) or settings.tls_key or settings.behind_tls_proxy):
        raise invalid(
            "listen: must be a loopback address or unix:PATH, unless --tls-certificate and "
            f"--tls-key, or --behind-tls-proxy, are given; got {shown(settings.listen)}"
        )
