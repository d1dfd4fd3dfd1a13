"""Phrases that error messages share."""

import difflib
import reprlib
from collections.abc import Collection

_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = 80


def shown(value: object) -> str:
    """A caller's value, quoted and shortened."""
    return _SHORT.repr(value)


def unknown(kind: str, name: str, choices: Collection[str]) -> str:
    """Says that `name` is not among `choices`, and which of them is nearest."""
    nearest = difflib.get_close_matches(name[:200], choices, n=1)
    hint = f" (did you mean {nearest[0]}?)" if nearest else ""
    return f"unknown {kind} {shown(name)}{hint}; the {kind}s are: {', '.join(choices) or 'none'}"
