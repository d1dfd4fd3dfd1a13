"""What an operator sets for an engine."""

from typing import Literal

from pydantic import BaseModel, ByteSize, Field, NonNegativeFloat, PositiveInt

Precision = Literal["auto", "float16", "float32"]

DEFAULT_MODEL = "openai-community/gpt2"


class EngineConfig(BaseModel):
    models: list[str] = Field([DEFAULT_MODEL], min_length=1)
    """Hub names or local folders. The first is the default."""
    plugins: list[str] = []
    """Python files or module names that define more methods."""
    precision: Precision = "auto"
    """Of the weights. `auto` is float16 on a CPU, unless that changes the model's choices."""
    device: str = "auto"
    """A torch device. `auto` is CUDA when it is there."""
    threads: PositiveInt | None = None
    """The most threads for tensor work. Unset, one for each core."""
    cache_size: ByteSize = ByteSize(2 << 30)
    """The key/value cache's budget, shared equally among the models."""
    # On a CPU, more rows add no speed, and under overload make every request miss its deadline.
    max_rows: PositiveInt = 64
    """The most samples, beams and candidates that one model runs at once."""
    max_waiting: PositiveInt = 512
    """The most requests of one priority that wait for one model."""
    max_cost: PositiveInt = 65536
    """The most that a request may cost: rows × max_tokens × model passes for each token."""
    prompt_chunk: PositiveInt = 128
    """The most prompt tokens that one step reads."""
    stream_interval: NonNegativeFloat = 0.02
    """The least time in seconds between two messages of one stream."""
