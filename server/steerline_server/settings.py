"""What an operator sets for a gateway or a worker, by argument or STEERLINE_* variable."""

import json
import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import Field, PositiveInt, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from steerline.addresses import is_local, socket_path
from steerline.errors import invalid
from steerline.listening import check_exposure, is_listenable
from steerline.v1.generation_pb2 import ModelInfo
from steerline.wording import shown
from steerline_evaluators.config import (
    BUILT_IN_SCORERS,
    Kind,
    ScorerModel,
    ScoringConfig,
    ShelfConfig,
)
from steerline_workers.config import EngineConfig, Limits

S = TypeVar("S", bound="SharedSettings")

_ENGINE_ONLY = (
    "plugins",
    "precision",
    "cache_size",
    "reuse_share",
    "max_tuned_models",
    "tuned_cache_size",
    "max_cost",
    "prompt_chunk",
    "stream_interval",
    "compile",
)
_QUEUEING = ("max_rows", "max_waiting", "job_requests")
_SCORER_ONLY = ("scorer_device", "scorer_batch_tokens", "scorer_cache_size")


class SharedSettings(BaseSettings, EngineConfig, ScoringConfig):
    model_config = SettingsConfigDict(
        env_prefix="STEERLINE_", env_ignore_empty=True, enable_decoding=False
    )

    # Left out of dumps, which child processes get as an argument that all users can see.
    broker: SecretStr | None = Field(None, exclude=True)
    """A cluster's Redis, as a URL."""
    job_requests: PositiveInt | None = None
    """The most generation requests that all jobs together have in flight on one engine.

    Unset, a quarter of `max_rows`.
    """

    @property
    def names_models(self) -> bool:
        return "models" in self.model_fields_set

    def limits_for(self, models: Iterable[ModelInfo]) -> Limits:
        """Those of an engine that serves these."""
        return self.limits(on_gpu=any(model.device.startswith("cuda") for model in models))

    def most_job_requests(self, models: Iterable[ModelInfo]) -> int:
        return self.job_requests or math.ceil(self.limits_for(models).max_rows / 4)

    def scoring(self, served_models: Iterable[str]) -> ScoringConfig:
        """The scoring settings, under which a served model can be measured by its own name."""
        scorers = BUILT_IN_SCORERS | self.scorers
        known = {*scorers, *(scorer.path for scorer in scorers.values())}
        served = {
            name: ScorerModel(kind=Kind.LANGUAGE_MODEL, path=name, scripts=("Any",))
            for name in served_models
            if name not in known
        }
        fields = {name: getattr(self, name) for name in ScoringConfig.model_fields}
        if self.scorer_device == "auto":
            # A GPU that the engine is not to use may be another engine's.
            fields["scorer_device"] = self.device
        return ScoringConfig.model_validate(fields | {"scorers": self.scorers | served})

    @field_validator("scorers", "default_scorers", mode="before")
    @classmethod
    def _from_json(cls, value: object) -> object:
        return json.loads(value) if isinstance(value, str) else value

    @field_validator(
        "models",
        "plugins",
        "metric_plugins",
        "methods",
        "skip_methods",
        mode="before",
        check_fields=False,
    )
    @classmethod
    def _split(cls, names: object) -> object:
        if not isinstance(names, str):
            return names
        return json.loads(names) if names[0] == "[" else [n.strip() for n in names.split(",")]


class WorkerSettings(SharedSettings):
    triton: str | None = None
    """The Triton that runs the engine. Unset, it runs in a child process."""
    methods: list[str] = []
    """If there are any, the worker takes only requests that use one, and is preferred for those."""
    skip_methods: list[str] = []
    """It takes no request that uses one of these."""
    only: Literal["generation", "scoring", "training"] | None = None
    """The one kind of work to take. Unset, all."""
    drain_seconds: float = Field(25, ge=0, allow_inf_nan=False)
    """How long running tasks may take to finish when the worker stops. The rest go to others."""


class Settings(SharedSettings):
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
    database: SecretStr | None = Field(None, exclude=True)
    """A PostgreSQL or SQLite URL."""
    job_lease_seconds: float = Field(10, ge=1, le=3600)
    """How long after its process dies a job may be taken over."""
    checkpoint_seconds: float = Field(15, ge=0, allow_inf_nan=False)
    """The least time between a training's checkpoints. Large ones are spaced further."""

    @property
    def is_public(self) -> bool:
        return self.behind_tls_proxy or not is_local(self.listen)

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
        if not (socket_path(address) or is_listenable(address)):
            raise ValueError("must be HOST:PORT or unix:PATH")
        return address


def load_settings(**overrides: Any) -> Settings:
    """The environment's settings, under those `overrides` that are not None."""
    settings = _load(Settings, overrides)
    tls = settings.tls_certificate, settings.tls_key
    check_exposure(settings.listen, *tls, settings.behind_tls_proxy)
    if "controller_cache" not in settings.model_fields_set:
        settings.controller_cache = settings.home / "controllers"
    if settings.broker:
        names = (
            *_ENGINE_ONLY,
            *_QUEUEING,
            *_SCORER_ONLY,
            "device",
            "threads",
            *ShelfConfig.model_fields,
        )
        _refuse(overrides, names, "with a broker; give it to `steerline worker`")
    return settings


def load_worker_settings(**overrides: Any) -> WorkerSettings:
    settings = _load(WorkerSettings, overrides)
    if settings.only in ("scoring", "training"):
        names = *_ENGINE_ONLY, *_QUEUEING, "triton", "methods", "skip_methods"
        _refuse(overrides, names, f"with --only {settings.only}")
    elif settings.triton:
        _refuse(overrides, _ENGINE_ONLY, "with --triton; give it to `steerline triton`")
    if settings.only == "generation":
        unused = [
            name for name in ScoringConfig.model_fields if name not in ShelfConfig.model_fields
        ]
        _refuse(overrides, unused, "with --only generation")
    if settings.only == "training":
        unused = [*_SCORER_ONLY, "metric_plugins"]
        _refuse(overrides, unused, "with --only training")
    return settings


def _load(kind: type[S], overrides: Mapping[str, Any]) -> S:
    try:
        return kind(**{name: value for name, value in overrides.items() if value is not None})
    except ValidationError as error:
        problem = error.errors()[0]
        name, reason = str(problem["loc"][0]), problem["msg"].removeprefix("Value error, ")
        source = f"STEERLINE_{name.upper()}" if overrides.get(name) is None else name
        raise invalid(f"{source}: {reason}; got {shown(problem['input'])}") from None


def _refuse(overrides: Mapping[str, Any], names: Iterable[str], when: str) -> None:
    """Variables pass, since all the processes of a cluster may share one set."""
    for name in names:
        if overrides.get(name) is not None:
            raise invalid(f"{name}: has no effect {when}")
