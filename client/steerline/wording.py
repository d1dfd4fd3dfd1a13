"""Phrases that error messages share."""

import difflib
import reprlib
from collections.abc import Collection
from itertools import islice

_MOST_CHOICES = 30
_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = 80


def shown(value: object) -> str:
    """A caller's value, quoted and shortened."""
    return _SHORT.repr(value)


def unknown(kind: str, name: str, choices: Collection[str]) -> str:
    """Says that `name` is not among `choices`, and which of them is nearest."""
    nearest = difflib.get_close_matches(name[:200], choices, n=1)
    hint = f" (did you mean {nearest[0]}?)" if nearest else ""
    listed = ", ".join(islice(choices, _MOST_CHOICES)) + ", …" * (len(choices) > _MOST_CHOICES)
    return f"unknown {kind} {shown(name)}{hint}; the {kind}s are: {listed or 'none'}"
