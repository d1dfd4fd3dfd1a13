"""What a metric is given, and what it leaves to be stored."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True, slots=True, kw_only=True)
class Item:
    """One output, with all that is known of its prompt."""

    text: str
    prompt: str = ""
    references: tuple[str, ...] = ()
    source: str = ""
    required_words: tuple[str, ...] = ()
    target_label: str = ""
    latency: float | None = None
    """In seconds."""
    tokens: int | None = None
    """How many the generator made."""

    def __post_init__(self) -> None:
        for name in ("references", "required_words"):
            given = getattr(self, name)
            # A bare string would be read letter by letter, and a blank cell is not a reference.
            texts = [given] if isinstance(given, str) else given
            object.__setattr__(self, name, tuple(text for text in texts if text.strip()))

    def has(self, field: str) -> bool:
        value = getattr(self, field)
        return bool(value.strip()) if isinstance(value, str) else value not in (None, ())


class Measurement(NamedTuple):
    """One metric's statistics of one item, or the reason why it has none."""

    data: bytes = b""
    reason: str = ""


class Record(NamedTuple):
    """An output's measurement, which is None if the output failed, and its prompt's identity."""

    prompt: Hashable
    measurement: Measurement | None


@dataclass(frozen=True)
class Undefined:
    """Stands where a number cannot."""

    reason: str
