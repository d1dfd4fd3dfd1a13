"""What an operator sets for an engine."""

from typing import Literal, NamedTuple

from pydantic import BaseModel, ByteSize, Field, NonNegativeFloat, PositiveInt

from steerline_evaluators.config import ShelfConfig

Precision = Literal["auto", "bfloat16", "float16", "float32", "int8"]

DEFAULT_MODEL = "openai-community/gpt2"
CPU_CACHE_BYTES = 2 << 30


class Limits(NamedTuple):
    max_rows: int
    prompt_chunk: int
    max_waiting: int
    max_cost: int
    reuse_share: float


class TelemetryConfig(BaseModel):
    metrics_listen: str | None = None
    """`HOST:PORT` for `/metrics` and `/health` over HTTP. Unset, they are not served."""
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    log_format: Literal["json", "text"] = "json"
    log_prompts: bool = False
    """Whether logs may hold prompts, and the messages of errors, which can quote them."""


class EngineConfig(TelemetryConfig, ShelfConfig):
    models: list[str] = Field([DEFAULT_MODEL], min_length=1)
    """Hub names or local folders. The first is the default."""
    plugins: list[str] = []
    """Python files or module names that define more methods."""
    precision: Precision = "auto"
    """`auto` is bfloat16 on a GPU. On a CPU it is float16 weights, unless that changes choices."""
    device: str = "auto"
    """`cpu`, `cuda` or `cuda:N`. `auto` is CUDA when it is there."""
    threads: PositiveInt | None = None
    """The most threads for tensor work. Unset, one for each core."""
    cache_size: ByteSize | None = None
    """The key/value cache's budget for all models. Unset, 2 GiB, or most of a GPU's free memory."""
    reuse_share: float = Field(0.125, ge=0, le=1)
    """The share of a cache that may keep finished prompts, for those that begin the same way."""
    max_tuned_models: PositiveInt = 4
    """The most controllers that are whole models to keep loaded."""
    tuned_cache_size: ByteSize = ByteSize(512 << 20)
    """The key/value cache of each of those."""
    max_rows: PositiveInt | None = None
    """The most samples, beams and candidates that one model runs at once."""
    max_waiting: PositiveInt | None = None
    """The most requests of one priority that wait for one model."""
    max_cost: PositiveInt = 65536
    """The most that a request may cost: rows × max_tokens × model passes for each token."""
    prompt_chunk: PositiveInt | None = None
    """The most prompt tokens that one step reads."""
    stream_interval: NonNegativeFloat = 0.02
    """The least time in seconds between two messages of one stream."""
    compile: bool = True
    """On a GPU, whether to fuse each layer's small operations, at the cost of a slower start."""

    def limits(self, *, on_gpu: bool) -> Limits:
        # On a CPU, more rows add no speed, and under overload make every request miss its deadline.
        rows, chunk = (512, 512) if on_gpu else (64, 128)
        # A longer queue than one batch would only add to every request's wait.
        waiting = self.max_waiting or rows
        rows, chunk = self.max_rows or rows, self.prompt_chunk or chunk
        return Limits(rows, chunk, waiting, self.max_cost, self.reuse_share)
