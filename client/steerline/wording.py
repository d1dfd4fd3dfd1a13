"""Phrases that error messages share."""

import difflib
import re
import reprlib
from collections.abc import Collection
from itertools import islice
from typing import Any

# Lets us, and scanners for leaked secrets, know an API key on sight.
KEY_PREFIX = "stl_"

_API_KEY = re.compile(KEY_PREFIX + "k[0-9a-f]{10}_[0-9a-f]+")
_MOST_CHOICES = 30
_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = 80


def shown(value: object) -> str:
    """A caller's value, quoted and shortened. An API key that was pasted by mistake is left out."""
    if isinstance(value, str):
        value = _API_KEY.sub(f"{KEY_PREFIX}…", value)
    return _SHORT.repr(value)


def first_line(error: Exception) -> str:
    """Of a library's error, which may go on for pages."""
    return str(error).strip().partition("\n")[0] or type(error).__name__


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def unknown(kind: str, name: str, choices: Collection[str]) -> str:
    """Says that `name` is not among `choices`, and which of them is nearest."""
    nearest = difflib.get_close_matches(name[:200], choices, n=1)
    hint = f" (did you mean {nearest[0]}?)" if nearest else ""
    listed = ", ".join(islice(choices, _MOST_CHOICES)) + ", …" * (len(choices) > _MOST_CHOICES)
    kinds = re.sub(r"(?<![aeiou])y$", "ie", kind) + "s"
    return f"unknown {kind} {shown(name)}{hint}; the {kinds} are: {listed or 'none'}"


def enum_word(enum: Any, value: int) -> str:
    """`JOB_STATE_FAILED` as "failed", by the prefix of the enum's unspecified value."""
    return str(enum.Name(value)).removeprefix(enum.Name(0).removesuffix("UNSPECIFIED")).lower()


def install_advice(extra: str) -> str:
    return f"install steerline with its extra, as in `pip install '.[{extra}]'`"
